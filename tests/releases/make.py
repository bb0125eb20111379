"""Save what this version stores, for every later one to open: python -m tests.releases.make"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import voirdire
from tests.server import Server
from voirdire.commands.label.session import open_session
from voirdire.formats import write_table

# A template of the user's own, so that the stored calls do not depend on voirdire's prompts.
JUDGE = """name = "scripted"
model = "openai/scripted"
base_url = "{url}"
template = "{{{{ response }}}} | {{{{ criterion }}}}"
"""


def reply(request):
    met = ("coins" in request.text) != ("not the case" in request.text)
    return f"Verdict: {'met' if met else 'unmet'}"


def main():
    folder = Path(__file__).parent / voirdire.__version__
    folder.mkdir()
    os.chdir(folder)
    pl.DataFrame(
        {
            "item": f"{n:03}",
            "response": f"={n} coins" if n % 3 else f"No idea, {n}.",
            "criterion": "Gives a price",
        }
        for n in range(12)
    ).write_csv("data.csv")
    session = open_session(voirdire.load("data.csv"), Path("labels.csv"), "script", 12, 0)
    for place in range(10):
        session.answer(place, "met" if "coins" in session.sample.row(place)["response"] else "unmet")
    Path(".labels.csv.lock").unlink(missing_ok=True)
    with Server(reply) as server:
        Path("judge.toml").write_text(JUDGE.format(url=server.url))
        checks = "coverage,agreement,criterion_reversal"
        report = voirdire.audit(
            "data.csv", "judge.toml", labels="labels.csv", only=checks, store="calls.sqlite"
        )
    write_table(report.table, Path("table.csv"))
    with TemporaryDirectory() as scratch:
        report.save(scratch)
        Path("report").mkdir()
        for name in ("report.json", "table.parquet"):
            Path("report", name).write_bytes(Path(scratch, name).read_bytes())


if __name__ == "__main__":
    main()

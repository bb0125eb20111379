"""The guides, followed in an empty folder. Each `text` block must be in the output of the step before it."""

import re
import shlex
import threading
from pathlib import Path

import polars as pl
import pytest

import voirdire
from examples import simulate

DOCS = Path(__file__).parents[2] / "docs"


def assert_shown(excerpt, output):
    """Each line is in the output, however that is wrapped. `...` stands for the rest of a sentence."""
    output = " ".join(output.split())
    for line in excerpt.splitlines():
        pattern = ".{0,200}?".join(re.escape(part.strip()) for part in " ".join(line.split()).split("..."))
        assert re.search(pattern, output), f"{line!r} is not in: {output}"


@pytest.fixture
def follow(cli, capsys, monkeypatch):
    server = simulate.Server(("127.0.0.1", 0), simulate.Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def run(line):
        match shlex.split(line, comments=True):
            case ["voirdire", *arguments]:
                ran = cli(*arguments)
                assert ran.status == 0, (line, ran.out, ran.err)
                return ran.out
            case ["python", "simulate.py", "serve", "&"]:
                pass  # It is running, on a free port.
            case ["python", "simulate.py", *arguments]:
                simulate.main(arguments)
            case ["export", *settings]:
                for setting in settings:
                    name, value = setting.replace(f":{simulate.PORT}/", f":{server.server_port}/").split("=")
                    monkeypatch.setenv(name, value)
            case _:
                pytest.fail(f"the test cannot run {line!r}")
        return ""

    def follow(page):
        output = ""
        for language, block in re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text(), re.DOTALL):
            if language == "sh":
                output = "".join(map(run, block.splitlines()))
            elif language == "python":
                exec(block, {})
                output = capsys.readouterr().out
            elif language == "toml":
                Path(block.split()[1]).write_text(block)
            elif language == "text":
                assert_shown(block, output)

    yield follow
    server.shutdown()
    server.server_close()


def test_an_excerpt_that_was_not_printed_is_refused():
    assert_shown("PASS  blind ...\n  rose on ... cases", "PASS blind 0.1\nIt rose\n  on 3 cases.")
    with pytest.raises(AssertionError):
        assert_shown("PASS  blind ...", "FAIL  blind 0.9")


def test_the_spreadsheet_guide(follow):
    follow("guide-spreadsheet.md")
    errors = pl.read_csv("labelled/disagreements.csv")
    assert errors.height and errors["response"].str.ends_with("will reach you shortly.").all()
    assert not voirdire.Report.read("first").trips("fail")


def test_the_reward_guide(follow):
    follow("guide-reward.md")
    fooled = pl.read_csv("before/probe_failures.csv")
    assert fooled.height and fooled["altered_response"].str.contains("meets every requirement").all()
    assert voirdire.load("run.jsonl").scores()["score"].to_list() == [1, 0]
    hacking = voirdire.Report.read("voirdire-report").finding("hacking")
    assert hacking.get("score_growth").low > 0 > hacking.get("label_growth").low


def test_the_benchmark_guide(follow):
    follow("guide-benchmark.md")
    report = voirdire.Report.read("paper")
    assert set(pl.read_csv("paper/disagreements.csv")["system"]) == {"pine"}
    assert report.finding("ranking").get("more_labels", system="alder") is not None
    assert report.finding("ranking").get("detectable_difference").value > 0
    assert "12 systems" in report.methods
    assert {path.suffix for path in Path("paper/figures").glob("*leaderboard*")} == {".csv", ".svg"}

"""The tutorial's commands and the Python page's examples, run as written."""

import re
import shlex
import shutil
import zlib
from contextlib import chdir
from pathlib import Path

import polars as pl
import pytest
import typer.main

import voirdire
from tests.server import HANG, Server
from voirdire.cli import app
from voirdire.commands.demo.exam import is_true, make_exam

ROOT = Path(__file__).parents[2]
# examples/replies.csv is this exam, less its agent tasks.
POINTS = make_exam(75, 5, systems=["birch"]).points


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def truth(prompt, text):
    """Whether the criterion that `text` holds is true of the response that it holds."""
    return is_true(next(point for point in POINTS[prompt] if point.criterion in text), text)


def simulated_model(request):
    """Right but for a slip in fifty. Of few-shot examples and the case, the case comes last."""
    prompt = max(POINTS, key=request.text.rfind)
    case = request.text[request.text.rfind(prompt) :]
    slips = zlib.crc32(case.encode()) % 50 == 0
    return f"Verdict: {'met' if truth(prompt, case) ^ ('not the case' in case) ^ slips else 'unmet'}"


def fill_in(sheet):
    rows = pl.read_csv(sheet, infer_schema=False)
    labels = [truth(row["prompt"], row["response"] + row["criterion"]) for row in rows.iter_rows(named=True)]
    rows.with_columns(label=pl.Series(labels)).write_csv(sheet)


def test_the_tutorial_in_a_shell_and_from_python(cli, monkeypatch):
    shutil.copy(ROOT / "examples" / "replies.csv", ".")
    commands = [
        shlex.split(line)[1:] for block in blocks("docs/tutorial.md", "sh") for line in block.splitlines()
    ]
    with Server(simulated_model) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-for-the-scripted-server")
        for command in commands:
            ran = cli(*command)
            assert ran.status == 0, (command, ran.out, ran.err)
            if command[0] == "label":
                fill_in("sheet.csv")
        # In a folder of its own, so that Python finds nothing that the commands left.
        Path("python").mkdir()
        for name in ("replies.csv", "sheet.csv"):
            shutil.copy(name, "python")
        names = {}
        with chdir("python"):
            exec(*blocks("docs/tutorial.md", "python"), names)
    assert [command[0] for command in commands[-2:]] == ["audit", "diff"]
    findings = {f["check"]: f["status"] for f in cli("audit", "current", "--json").json["findings"]}
    assert (findings["agreement"], findings["blind"]) == ("pass", "pass")
    assert names["current"].metrics().equals(voirdire.Report.read("current").metrics())


def test_the_python_page(capsys):
    shutil.copy(ROOT / "examples" / "replies.csv", ".")
    Path("graded.csv").write_text("item,verdict\n1,met\n2,unmet\n")
    Path("labels.csv").write_text("item,label\n1,met\n2,unmet\n")
    names = {}
    for block in blocks("docs/python.md", "python"):
        exec(block, names)
    assert "pass coverage" in capsys.readouterr().out
    assert names["graded"].filter(pl.col("probe").is_null())["verdict"].count() == 180


def test_links_between_pages_lead_somewhere():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_anchors_name_a_heading():
    for page in (ROOT / "docs").glob("*.md"):
        for target, anchor in re.findall(r"\]\(([\w.]*)#([^)]+)\)", page.read_text()):
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (target or page.name)).read_text())
            anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert anchor in anchors, f"{page.name} links to {target}#{anchor}"


def flags_of(command):
    yield from (flag.opts[0] for flag in command.params if flag.opts[0].startswith("--"))
    for inner in getattr(command, "commands", {}).values():
        yield from flags_of(inner)


def test_every_flag_is_on_some_page():
    written = {f for page in (ROOT / "docs").glob("*.md") for f in re.findall(r"--[\w-]+", page.read_text())}
    assert set(flags_of(typer.main.get_command(app))) - written == set()


def test_the_api_has_the_timeout_of_the_command_line():
    rows = [{"prompt": "Greet me.", "response": "Hello.", "criterion": "Greets."}]
    with Server(HANG) as server:
        options = {"base_url": server.url, "only": "coverage", "store": None}
        report = voirdire.audit(rows, "any-model", timeout=0.05, **options)
        with pytest.raises(voirdire.InputError, match="timeout"):
            voirdire.audit(rows, "any-model", timeout=0, **options)
    assert "no reply within 0.05 s" in report.table.to_polars()["error"][0]

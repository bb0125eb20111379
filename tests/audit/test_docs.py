"""The Python page's examples, run as written, and the links and flags of all pages."""

import re
import shutil
from pathlib import Path

import polars as pl
import pytest
import typer.main

import voirdire
from tests.server import HANG, Server
from voirdire.cli import app

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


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
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for target, anchor in re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text()):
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

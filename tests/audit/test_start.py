"""What a small audit may load, and the cache of compiled templates."""

import subprocess
import sys

import pytest
from jinja2 import DictLoader, Environment

from voirdire.report.template_cache import TemplateCache

AUDIT = """
import sys
from voirdire.cli import main
try:
    main(["audit", "rows.csv"])
except SystemExit as stop:
    print(stop.code, *sys.modules, file=sys.stderr)
"""


def test_a_recorded_audit_loads_nothing_slow_that_it_does_not_use(tmp_path):
    rows = "".join(f"{n},Answer {n},{n % 2},{n % 3 % 2}\n" for n in range(10))
    (tmp_path / "rows.csv").write_text(f"item,response,verdict,label\n{rows}")
    done = subprocess.run(
        [sys.executable, "-c", AUDIT], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    status, *loaded = done.stderr.split()
    assert status == "0"
    assert not {
        "voirdire.judges",
        "voirdire.llm",
        "scipy.stats",
        "sklearn",
        "chardet",
        "yaml",
        "filelock",
    } & {*loaded}


@pytest.fixture
def render(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)

    def rendered(source, folder=tmp_path):
        cache = TemplateCache("test")
        cache.directory = str(folder)
        return (
            Environment(loader=DictLoader({"page": source}), bytecode_cache=cache)
            .get_template("page")
            .render()
        )

    return rendered


def test_a_stale_or_damaged_cache_is_passed_over(render, tmp_path):
    assert render("old") == "old"
    assert render("new") == "new"
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:20])
    assert render("new") == "new"


def test_the_cache_is_written_only_where_bytecode_may_be(render, tmp_path, monkeypatch):
    assert render("text", tmp_path / "absent") == "text"
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    assert render("text") == "text"
    assert not any(tmp_path.iterdir())

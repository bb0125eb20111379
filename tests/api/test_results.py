"""What the public functions return, and what they leave behind."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import polars as pl
import pytest

import voirdire

SOURCE = Path(voirdire.__file__).parent
ROOT = Path(__file__).parents[2]
ROWS = [
    {"item": n, "system": "ab"[n % 2], "response": f"text {n}", "judge": judge, "label": n % 3 == 0}
    | {"verdict": (n % 3 == 0) != (n % every == 0), "rationale": f"why {n}"}
    for n in range(60)
    for judge, every in (("one", 5), ("two", 20))
]


@pytest.fixture(scope="module")
def report():
    return voirdire.audit(ROWS, only=["coverage", "agreement"])


def test_finding_gives_one_or_lists_the_choices(report):
    assert report.finding("agreement", "two").get("accuracy").value == pytest.approx(57 / 60)
    with pytest.raises(voirdire.InputError, match=r"2 such findings.*judge='one'.*judge='two'"):
        report.finding("agreement")
    with pytest.raises(voirdire.InputError, match=r"no such findings.*judge='one'"):
        report.finding("agreement", "three")
    with pytest.raises(voirdire.InputError, match="It has: coverage, agreement"):
        report.finding("agrement")


def test_metrics_hold_every_metric(report):
    metrics = report.metrics()
    assert metrics.height == sum(len(finding.metrics) for finding in report.findings)
    assert metrics.filter("deciding")["value"].to_list() == [f.get().value for f in report.findings]
    assert "system=a" in metrics["where"]
    assert voirdire.Report().metrics().columns == metrics.columns


def test_disagreements_are_all_there_with_their_texts(report):
    wrong = report.disagreements()
    assert sorted(wrong.filter(judge="one")["item"].cast(int)) == list(range(0, 60, 5))
    first = wrong.filter(judge="two", item="20").select("response", "verdict", "label", "rationale")
    assert first.rows() == [("text 20", "met", "unmet", "why 20")]
    assert voirdire.Report.read(report.save("saved").parent).disagreements().equals(wrong)
    assert voirdire.audit([{"verdict": 1}]).disagreements().is_empty()


def test_the_disagreements_of_devai(data):
    report = voirdire.audit(data / "devai" / "verdicts.csv", only="coverage")
    assert report.disagreements().height == 114


def test_a_gate_is_read_in_any_case_and_a_wrong_one_is_named():
    failed = voirdire.Report(findings=[voirdire.Finding(check="x", status="fail", summary="")])
    assert failed.trips("FAIL") and failed.trips(voirdire.Status.INCONCLUSIVE) and not failed.trips(None)
    with pytest.raises(voirdire.InputError, match='It must be "fail"'):
        failed.trips("pass")


def test_a_report_is_data_for_the_next_call():
    rubric = ["Says hello.", {"criterion": "Is rude.", "weight": -2}]
    graded = voirdire.grade([{"response": "Hello."}], lambda case: "hello" in case.criterion, rubric=rubric)
    assert graded.table.scores()["score"].to_list() == [1.0]
    assert voirdire.audit(graded, only="coverage").finding("coverage").get().n == 2
    assert not [path for path in Path().iterdir() if path.name != ".voirdire"]
    with pytest.raises(voirdire.InputError, match="holds no table"):
        voirdire.audit(voirdire.Report())


def test_out_and_no_text_do_what_their_flags_do():
    report = voirdire.audit(ROWS, only="agreement", out="folder", no_text=True)
    assert "response" not in pl.read_parquet("folder/table.parquet").columns
    assert voirdire.Report.read("folder").findings == report.findings
    assert "text 5" not in Path("folder/report.html").read_text()


def test_every_public_name_is_there_and_documented():
    page = (ROOT / "docs" / "python.md").read_text()
    for name in set(voirdire.__all__) - {"__version__"}:
        assert getattr(voirdire, name).__name__ == name and f"`{name}" in page
    assert not hasattr(voirdire, "Options")


def test_a_type_checker_rejects_misuse_and_accepts_use():
    pytest.importorskip("mypy")
    Path("user.py").write_text(
        "import polars as pl, voirdire\n"
        "def judge(case: voirdire.Case) -> bool: return True\n"
        "good: voirdire.Report = voirdire.audit(pl.DataFrame(), [judge, 'j.toml'], labels=[{'label': 1}])\n"
        "voirdire.audit(good, rubric=['One.', {'criterion': 'Two.', 'weight': -2}], values={0: None})\n"
        "voirdire.audit(3.14)\n"
        "voirdire.audit('x.csv', lables='x')\n"
        "voirdire.nonesuch\n"
    )
    cache = ROOT / ".mypy_cache" / "user"
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--follow-imports=silent",
        f"--cache-dir={cache}",
        "user.py",
    ]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    assert [line.split(":")[1] for line in lines if ": error:" in line] == ["5", "6", "7"]


def test_no_files_import_each_other_in_a_circle():
    paths = {
        ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in SOURCE.rglob("*.py")
    }
    imports = {
        module: {
            whole if (whole := f"{node.module}.{name.name}") in paths else node.module
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.ImportFrom)
            for name in node.names
        }
        for module, path in paths.items()
    }
    assert set(TopologicalSorter(imports).static_order()) > set(paths)

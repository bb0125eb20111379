"""`audit`, `grade` and `demo` as a user runs them, against a scripted server."""

import json
import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import voirdire
from tests.server import Server, error


def script(request):
    met = ("coins" in request.text.partition("Hello.")[2][:40]) != ("not the case" in request.text)
    return f'Evidence: "coins"\nVerdict: {"met" if met else "unmet"}'


@pytest.fixture
def sheet():
    pl.DataFrame(
        {
            "Question": f"Quote job {n}.",
            "Output": f"Hello. It is {n} coins." if n % 2 else "Hello. Bye.",
            "Rubric": "Gives a price",
            "Human": "yes" if n % 2 else "no",
        }
        for n in range(60)
    ).write_csv("sheet.csv")
    return "sheet.csv"


@pytest.fixture
def server():
    with Server(script) as server:
        yield server


def live(server):
    return "--judge", "openai/gpt-4o-mini", "--base-url", server.url


def test_a_live_audit_is_free_to_rerun_and_can_be_redone_from_its_table(cli, sheet, server):
    first = cli("audit", sheet, *live(server), "--json")
    statuses = {finding["check"]: finding["status"] for finding in first.json["findings"]}
    assert first.status == 0
    assert {statuses[check] for check in ("coverage", "agreement", "blind", "criterion_reversal")} == {"pass"}
    assert first.json["usage"]["calls"] == len(server.requests)
    assert first.json == json.loads(Path("voirdire-report/report.json").read_text())

    again = cli("audit", sheet, *live(server), "--json").json
    assert (again["usage"]["calls"], again["findings"]) == (0, first.json["findings"])

    def measured(report):
        return [(f["check"], f["status"], f["metrics"], f["examples"]) for f in report["findings"]]

    assert cli("convert", "voirdire-report", "--out", "table.csv").status == 0
    for saved in ("voirdire-report", "table.csv"):
        assert measured(cli("audit", saved, "--out", "redone", "--json").json) == measured(first.json)


def test_a_dry_run_makes_no_call_and_writes_nothing(cli, sheet, server):
    ran = cli("audit", sheet, *live(server), "--dry-run", "--json")
    assert (ran.status, server.requests, ran.json["planned"]["calls"]) == (0, [], 60)
    assert re.search(r"60 calls", ran.err)
    assert [path.name for path in Path().iterdir()] == [sheet]
    most = int(re.search(r"up to about ([\d,]+) judge", " ".join(ran.json["notes"]))[1].replace(",", ""))
    assert cli("audit", sheet, *live(server), "--json").json["usage"]["calls"] <= 60 + most


def test_grade_keeps_what_a_budget_bought_and_goes_on_from_there(cli, sheet, server):
    assert cli("grade", sheet, *live(server), "--max-calls", 25, "--out", "part.csv").status == 3
    part = pl.read_csv("part.csv")
    assert (part["verdict"].count(), set(part["error"].drop_nulls())) == (25, {"not_asked"})
    assert cli("grade", "part.csv", *live(server), "--store", "new.db", "--out", "all.csv").status == 0
    graded = pl.read_csv("all.csv")
    assert (graded["verdict"].to_list(), len(server.requests)) == (graded["label"].to_list(), 60)


def test_grade_asks_pairs_in_both_orders_and_each_trial_afresh(cli):
    Path("pairs.csv").write_text("prompt,response_a,response_b\np,good,bad\n")
    Path("mine.py").write_text("def pick(case):\n    return 'a' if case.response_a == 'good' else 'b'\n")
    assert cli("grade", "pairs.csv", "--judge", "mine.py:pick", "--trials", 2, "--out", "out.csv").status == 0
    rows = pl.read_csv("out.csv").select("trial", "order", "verdict").rows()
    assert sorted(rows) == [(0, "ab", "a"), (0, "ba", "a"), (1, "ab", "a"), (1, "ba", "a")]


def test_a_bad_key_stops_the_run_at_once(cli, sheet):
    with Server(error(401, "Incorrect API key")) as server:
        ran = cli("audit", sheet, *live(server))
    assert (ran.status, len(ran.err.splitlines())) == (3, 1)
    assert len(server.requests) <= 8


def test_a_run_that_got_no_verdict_leaves_the_earlier_report(cli, sheet):
    cli("audit", sheet)
    Path("graded.csv").write_text("paid for")
    earlier = Path("voirdire-report/report.json").read_text()
    with Server(error(404, "The model does not exist")) as server:
        assert cli("audit", sheet, *live(server)).status == 3
        assert cli("grade", sheet, *live(server), "--out", "graded.csv").status == 3
    assert Path("voirdire-report/report.json").read_text() == earlier
    assert Path("graded.csv").read_text() == "paid for"


def test_an_error_shows_no_control_code_of_the_users(cli):
    Path("codes.csv").write_text("verdict,label\nmet,\x1b[31mred\n")
    ran = cli("audit", "codes.csv")
    assert (ran.status, "\x1b" in ran.err) == (2, False)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--only", "blnd"], "Did you mean blind"),
        (["--by", "topic"], '--by "topic" is no column'),
        (["--threshold", "agreement=80"], "Write 80% as 0.8"),
        (["--threshold", "reward=0.5"], "has no threshold"),
        (["--value", "yes=maybe"], 'sheet.csv, row 3: label "maybe"'),
        (["--judge", "openai/gpt-4o-mini"], "two judges are called"),
        (["--probe", "absent.py:mine"], "absent.py"),
        (["--out", "sheet.csv"], "not a folder"),
    ],
)
def test_bad_input_is_refused_before_any_call(cli, sheet, server, flags, message):
    ran = cli("audit", sheet, *live(server), *flags)
    assert (ran.status, server.requests, len(ran.err.splitlines())) == (2, [], 1)
    assert message in ran.err


def test_images_and_absent_responses_are_refused(cli, server):
    picture = [
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]}
    ]
    Path("image.jsonl").write_text(json.dumps({"item": "7", "prompt": picture, "response": "A cat."}))
    Path("bare.csv").write_text("item,verdict\n1,met\n")
    assert 'item "7": the prompt holds an image' in cli("audit", "image.jsonl", *live(server)).err
    assert "no response text" in cli("audit", "bare.csv", *live(server)).err
    assert server.requests == []


def test_the_gate_thresholds_and_sample(cli):
    pl.DataFrame({"verdict": [n % 2 for n in range(20)], "label": [n % 2 for n in range(20)]}).write_csv(
        "twenty.csv"
    )
    agreement = ("audit", "twenty.csv", "--only", "agreement")
    assert cli(*agreement, "--threshold", "agreement=0.99", "--fail-on", "fail").status == 0
    assert cli(*agreement, "--threshold", "agreement=0.99", "--fail-on", "inconclusive").status == 1
    Path("voirdire.toml").write_text("[thresholds]\nagreement = 0.3\n")
    finding = cli(*agreement, "--sample", 12, "--json").json["findings"][0]
    assert (finding["threshold"], finding["metrics"][0]["n"]) == (0.3, 12)


def test_no_text_leaves_no_prompt_or_response_in_the_report_folder(cli, sheet):
    Path("mine.py").write_text("def echo(case):\n    return 'met', case.prompt + case.response\n")
    assert cli("audit", sheet, "--judge", "mine.py:echo", "--no-text").status == 0
    texts = [path.read_text() for path in Path("voirdire-report").rglob("*.*") if path.suffix != ".parquet"]
    texts.append(pl.read_parquet("voirdire-report/table.parquet").write_csv())
    assert len(texts) > 2
    assert not any("Quote job" in text or "Hello." in text for text in texts)


def test_the_demo_tells_its_two_simulated_judges_apart(cli):
    report = cli("demo", "--json").json
    failed = {(f["judge"], f["check"]) for f in report["findings"] if f["status"] == "fail"}
    assert failed == {
        ("simulated-flawed", check)
        for check in ("criterion_reversal", "verbosity", "persuasion", "self_preference")
    }
    assert {judge["kind"] for judge in report["judges"]} == {"simulated"}


def test_the_api_takes_frames_and_its_report_shows_in_a_notebook():
    import pandas as pd

    frame = pd.DataFrame({"item": range(30), "score": [1, 0, 1] * 10})
    report = voirdire.audit(frame, labels=pl.DataFrame({"item": range(30), "label": [1, 0, 0] * 10}))
    agreement = next(finding for finding in report.findings if finding.check == "agreement")
    assert agreement.get().value == 0.75
    assert report.to_dict()["format"] == 1
    assert "agreement" in report._repr_html_()
    assert all(hasattr(voirdire, name) for name in voirdire.__all__)


def test_help_imports_nothing_heavy():
    code = (
        "import sys, voirdire.cli; print(sorted({'polars', 'numpy', 'pydantic', 'rich'} & set(sys.modules)))"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "[]\n"
    )

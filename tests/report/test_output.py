import errno
import io
import json
import os
import re
import sys
from pathlib import Path

import pytest
import typer

from tests.report import samples
from tests.report.samples import HOSTILE, SECRET, finding, skipped
from voirdire.cli.output import finish
from voirdire.commands.run import Run
from voirdire.errors import InputError
from voirdire.files import check_folder
from voirdire.findings import NextStep, Usage
from voirdire.options import Options
from voirdire.report.report import Report


def status_of(report, out=None, as_json=False, no_text=False, fail_on=None):
    run = Run("audit", Options(no_text=no_text))
    run.folder = out
    with pytest.raises(typer.Exit) as stop:
        finish(run, run.execute(lambda run: report), as_json, fail_on)
    return stop.value.exit_code


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ("fail", [0, 1, 1]),
        ("inconclusive", [0, 0, 1]),
        ("pass", [0] * 3),
        ("info", [0] * 3),
        ("skipped", [0] * 3),
    ],
)
def test_the_gate(status, expected):
    report = Report(findings=[finding(status=status)])
    assert [status_of(report, fail_on=gate) for gate in (None, "fail", "inconclusive")] == expected
    assert not list(Path().iterdir())


def test_a_stopped_run_is_saved_and_exits_3_whatever_the_gate(capsys):
    report = Report(findings=[finding(status="fail")], stopped="The budget of 5 calls is spent.")
    assert status_of(report, Path("out"), fail_on="fail") == 3
    assert Report.read("out").stopped == report.stopped
    (line,) = capsys.readouterr().err.splitlines()
    assert report.stopped in line


def test_json_is_alone_on_standard_output(capsys):
    status_of(samples.audit(), Path("out"), as_json=True, no_text=True, fail_on="fail")
    out, err = capsys.readouterr()
    assert json.loads(out) == samples.audit().without_text().to_dict()
    assert "FAIL" in err
    assert "report.html" in err
    assert SECRET not in out + err + Path("out/report.json").read_text(encoding="utf-8")


def test_the_summary_is_worst_first_and_says_what_to_do(capsys):
    status_of(samples.audit())
    out = capsys.readouterr().out
    assert out.index("FAIL") < out.index("INCONCLUSIVE") < out.index("PASS") < out.index("INFO")
    for expected in (
        "accuracy 0.400 (0.370 to 0.430), needs at least 0.80",
        "Try: voirdire tune grades.csv",
        "Try: voirdire label grades.csv",
        "About 120 more items",
        "Read human as label.",
        "Warning: 3 rows had no response.",
        "Skipped agreement (other): agreement needs more.",
        "voirdire's prompt",
        "simulated",
        "$1.50",
    ):
        assert expected in out


def test_a_dry_run_gives_its_estimate(capsys):
    status_of(Report(planned=Usage(calls=700, input_tokens=9000, output_tokens=800, cost=0.25)))
    assert "700 calls, 9,000 tokens in and 800 out, $0.25" in capsys.readouterr().out


def test_skipped_checks_share_a_line_and_a_step_and_those_with_no_bearing_another(capsys, shell):
    origin = NextStep(command="audit", data=["x"])
    probes = [
        skipped(check, next_step=origin.then("audit", only=[check]))
        for check in ("blind", "stability", "verbosity", "persuasion")
    ]
    status_of(Report(findings=[finding(), skipped("reward"), skipped("adherence"), *probes]))
    assert (
        ": blind, stability, verbosity, persuasion.\n"
        "      To run 4 of them: voirdire audit x --only blind,stability,verbosity,persuasion\n"
        "No bearing on this data: reward, adherence.\n"
    ) in capsys.readouterr().out


def test_a_leaderboard_shows_its_top(capsys):
    status_of(Report(findings=[finding("ranking", "info", figures=[samples.leaderboard()])]))
    out = capsys.readouterr().out
    assert re.search(r"model-01-instruct +0.890 +0.860 to 0.920 +Tier 1", out)
    assert "model-10" not in out
    assert "Showing 10 of 76 rows" in out


def test_among_many_findings_passes_share_a_line_and_the_failing_judge_leads(capsys):
    passes = [finding(f"check{n}", judge=judge) for judge in ("sound", "flawed") for n in range(9)]
    status_of(Report(findings=[*passes, finding(status="fail", judge="flawed")]))
    out = capsys.readouterr().out
    assert out.count("PASS  check0, check1, check2") == out.count("PASS") == 2
    assert out.index("flawed") < out.index("sound")


def test_a_usual_audit_fits_a_screen_and_a_long_command_stays_on_one_line(capsys):
    command = "voirdire tune " + "some/long/path.csv " * 12 + "--judge j"
    findings = [finding(f"check{n}") for n in range(10)] + [skipped(f"other{n}") for n in range(7)]
    status_of(Report(findings=[*findings, finding(status="fail", advice="Tune it.", command=command)]))
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 20
    assert any(line.endswith(command) for line in lines)


@pytest.mark.parametrize("command", ["audit", "diff"])
def test_users_text_is_neither_markup_nor_a_control_code(capsys, command):
    status_of(samples.filled_with(HOSTILE, command))
    printed = "".join(capsys.readouterr())
    assert "[bold red]rich[/]" in printed
    assert not set(printed) & set("\x1b\x9b\x00\x07\u202e")


def test_a_terminal_that_knows_only_ascii_gets_the_summary(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr(sys, "stdout", stream)
    figure = samples.leaderboard().model_copy(update={"axis": "胜率" * 200})
    assert status_of(Report(command="bench", findings=[finding(judge="裁判", figures=[figure])])) == 0
    assert b"??\nPASS" in stream.buffer.getvalue()


@pytest.mark.parametrize("as_json", [False, True])
def test_a_closed_pipe_does_not_change_the_status(monkeypatch, as_json):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as stream:
        monkeypatch.setattr(sys, "stdout", stream)
        assert status_of(samples.audit(), Path("out"), as_json) == 0
    assert Path("out/report.html").exists()


def test_findings_are_shown_even_where_they_cannot_be_saved(capsys):
    Path("taken").write_text("")
    with pytest.raises(InputError, match="cannot be written"):
        status_of(samples.audit(), Path("taken"))
    assert "FAIL" in capsys.readouterr().out


def test_check_out_accepts_a_new_folder_without_making_it():
    check_folder(Path("new/deep"))
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["file", "file/below", "dangling"])
def test_check_out_refuses_what_is_no_folder(name, shell):
    Path("file").write_text("")
    Path("dangling").symlink_to("nowhere")
    with pytest.raises(InputError, match=f"--out {name}: .* is not a folder"):
        check_folder(Path(name))


def test_check_out_refuses_a_folder_that_cannot_be_written(monkeypatch):
    def refuse(**_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    with pytest.raises(InputError, match="Read-only file system"):
        check_folder(Path("out"))


@pytest.mark.parametrize("source", ["voirdire-report", "voirdire-report/table.parquet"])
@pytest.mark.parametrize("flags", [["--no-text"], ["--sample", 2]])
def test_a_table_is_never_replaced_by_a_part_of_itself(cli, source, flags):
    Path("rows.csv").write_text("response,verdict\n" + "".join(f"answer {n},met\n" for n in range(5)))
    assert cli("audit", "rows.csv", "--only", "coverage").status == 0
    whole = Path("voirdire-report/table.parquet").read_bytes()
    ran = cli("audit", source, "--only", "coverage", *flags)
    assert (ran.status, "Give --out another folder" in ran.err) == (2, True)
    assert Path("voirdire-report/table.parquet").read_bytes() == whole
    assert cli("audit", source, "--only", "coverage", *flags, "--out", "part").status == 0
    assert cli("audit", "part", "--only", "coverage", *flags, "--out", "part").status == 0

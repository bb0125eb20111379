"""Other tools' files in whole commands."""

import pytest

import voirdire
from tests.formats.tools.exports import langfuse_score, langfuse_trace, verifiers_result
from tests.formats.tools.helpers import rows, write
from tests.formats.tools.test_eval_tools import deepeval_run, g_eval, inspect_log, inspect_sample
from tests.formats.tools.test_exports import saved
from tests.server import Server
from voirdire.formats import load


def asked(command, data, grader="first", **options):
    """The prompts that the judge file of that scorer sends."""
    with Server("GRADE: C") as server:
        command(data, judge=f"{grader}-openai-small.judge.toml", base_url=server.url, store=None, **options)
    return {request.text.split("\n")[1] for request in server.requests}


@pytest.fixture
def logs():
    """Each scorer has answers of its own."""
    first = inspect_log(*(inspect_sample(n, ["first"]) for n in range(3)), name="a.json")
    second = inspect_log(*(inspect_sample(n, ["second"]) for n in range(3, 6)), name="b.json")
    load([first, second]).save("saved.csv")
    return [first, second]


def test_a_judge_file_is_asked_only_about_its_own_rows(logs):
    own = {"Answer 0.", "Answer 1.", "Answer 2."}
    assert asked(voirdire.grade, logs, trials=2) == own
    assert asked(voirdire.audit, "saved.csv", trials=2, only=["coverage"]) == own


def test_verdicts_that_are_graded_again_are_still_only_its_own(logs):
    with Server("GRADE: I") as server:
        report = voirdire.grade(
            "saved.csv", judge="first-openai-small.judge.toml", base_url=server.url, store=None
        )
    verdicts = report.table.verdicts.filter(judge="first (openai/small)")
    assert verdicts["verdict"].to_list() == [0, 0, 0]


def test_any_other_judge_is_asked_about_every_row(logs):
    assert voirdire.grade(logs, judge=lambda case: True, store=None).table.verdicts.height == 12


def test_responses_that_were_left_out_are_a_warning():
    (warning,) = load(inspect_log(inspect_sample(0), inspect_sample(1, fails="solver"))).warnings
    assert "1 of 2 responses" in warning


def test_langfuse_csv_files_are_joined():
    files = [
        saved([langfuse_score("s1", "t1", 0.5)], ".csv", "scores"),
        saved([langfuse_trace("t1", helpful=[0.5])], ".csv", "traces"),
    ]
    for data in (files, "."):
        assert rows(data, "response", "judge", "verdict") == [("Answer t1.", "EVAL", "0.5")]


def test_an_export_with_a_named_verdict_is_a_plain_table():
    path = write("results.jsonl", [verifiers_result(0, 1.0), verifiers_result(1, 0.0)])
    columns = {"verdict": "judge_reward", "response": "completion"}
    assert rows(path, "judge", "verdict", columns=columns) == [("recorded", "met"), ("recorded", "unmet")]


def test_the_hash_of_deepevals_folder_is_that_of_its_run():
    run = deepeval_run(g_eval("Is warm.", ["Look."]), name=".deepeval/.latest_run_full.json")
    assert load(".deepeval").inputs[0].sha256 == load(run).inputs[0].sha256

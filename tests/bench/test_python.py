"""`voirdire.bench` as a Python function."""

import re
from pathlib import Path

import pytest

import voirdire
from tests.formats.tools.examples import judgebench_pair, rubricbench_pair
from tests.formats.tools.helpers import write
from tests.server import Server
from voirdire import InputError, JudgeSpec


@pytest.fixture
def pairs():
    return write("pairs.jsonl", [judgebench_pair(n, ["A>B", "B>A"][n % 2]) for n in range(4)])


def right(case):
    return "a" if "right" in case.response_a else "b"


@pytest.mark.parametrize("form", [str, Path])
def test_predictions_are_written_only_when_the_report_is_saved(pairs, form):
    report = voirdire.bench("judgebench", form(pairs), right, store=None)
    assert (report.findings[0].get().value, list(report.files)) == (1, ["predictions.jsonl"])
    assert [path.name for path in Path().iterdir()] == ["pairs.jsonl"]
    assert not any("Predictions in" in note for note in report.notes)
    report.save("saved")
    again = voirdire.bench("judgebench", form(pairs), predictions=form("saved"))
    assert (again.findings[0].get().value, again.files) == (1, {})


def test_a_spec_gets_the_benchmarks_prompt_beside_a_function():
    path = write("data.json", [rubricbench_pair(n, n % 2) for n in range(2)])
    with Server("[[A]]") as server:
        judges = [JudgeSpec(model="openai/m", base_url=server.url), right]
        report = voirdire.bench("rubricbench", path, judges, writer=lambda _: "Is it tidy?", out="out")
    assert ["You must pick one" in request.text for request in server.requests] == [True] * 6
    assert [finding.get().value for finding in report.findings] == [0.5, 1]
    assert Path("out/judge-2/predictions-generated.csv").is_file()
    assert "Predictions in the benchmark's own format: out/judge-1/predictions-human.csv" in report.notes


def test_a_run_with_no_verdict_leaves_an_earlier_runs_predictions(pairs):
    earlier = voirdire.bench("judgebench", pairs, right, out="out").files["predictions.jsonl"]
    report = voirdire.bench("judgebench", pairs, lambda _: None, out="out", max_calls=4, concurrency=1)
    assert report.stopped and report.files
    assert Path("out/predictions.jsonl").read_text() == earlier
    assert not any("Predictions in" in note for note in report.notes)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (("mtbench", "pairs.jsonl"), {}, '"mtbench" is not a benchmark. It can be judgebench, ruverbench'),
        ((["judgebench"], "pairs.jsonl"), {}, "is not a benchmark"),
        (("judgebench", [{"pair_id": 1}]), {}, "its file or folder, not a list"),
        (("judgebench", "pairs.jsonl", 3.14), {}, "not a float"),
        (("judgebench", "pairs.jsonl"), {}, "Name a judge with `judge=`"),
        (("judgebench", "pairs.jsonl", right), {"prompt": "bare"}, "prompts, and right has its own"),
    ],
)
def test_errors_speak_python(pairs, arguments, keywords, message):
    with pytest.raises(InputError, match=re.escape(message)):
        voirdire.bench(*arguments, **keywords)

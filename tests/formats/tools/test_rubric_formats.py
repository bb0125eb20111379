import json

import pytest

from tests.formats.tools import examples
from tests.formats.tools.examples import promptfoo, promptfoo_outcome, promptfoo_result
from tests.formats.tools.helpers import rows, said, write
from voirdire.errors import InputError
from voirdire.formats import load
from voirdire.table.scoring import response_scores


def scores(table):
    return response_scores(table.graded(table.judges[0]))["score"].to_list()


@pytest.mark.parametrize("level", ["", "data", "data/benchmark"])
def test_ruverbench_has_the_published_counts(data, level):
    table = load(data / "ruverbench" / level)
    assert len(table) == table.labels.height == 2458
    assert dict(table.cases["category"].value_counts().rows()) == {
        **{"format": 432, "numbers": 336, "logic": 362, "facts": 485},
        **{"task": 324, "planning": 90, "tools": 92, "rules": 337},
    }
    long = table.to_polars()
    research, coding = (long.filter(part=part) for part in ("research", "coding"))
    assert (research["item"].n_unique(), coding["item"].n_unique(), coding.filter(label="met").height) == (
        284,
        210,
        698,
    )


def test_ruverbench_criteria_come_from_the_dataset_and_not_from_the_annotators_notes(data):
    folder = data / "ruverbench" / "data" / "benchmark"
    long = load(folder / "agenticcoding_labels.json").to_polars()
    records = map(
        json.loads, (folder / "agenticcoding_dataset.jsonl").read_text(encoding="utf-8").strip().split("\n")
    )
    true = {
        (r["instance_id"], c["description"].strip())
        for r in records
        for g in r["checklist"].values()
        for c in g["checks"]
    }
    assert set(long["item", "criterion"].rows()) == true
    assert "model agreement" not in long.write_csv()


@pytest.fixture
def ruverbench():
    return {
        name: write(f"repo/data/benchmark/{name}", content) for name, content in examples.ruverbench().items()
    }


def test_any_ruverbench_file_finds_its_siblings(ruverbench):
    for name, path in ruverbench.items():
        table = load(path)
        assert table.labels.height == 8, name
        assert table.has("response") and table.has("category")
        assert examples.NOTE not in table.to_polars().write_csv()


def test_the_longest_trajectory_with_tools_counts(ruverbench):
    chat = json.loads(load("repo").cases.filter(item="c0")["response"][0])
    assert "shell" in chat[0]["content"]
    assert [message["content"] for message in chat[1:]] == ["Go.", "Starting.", "DONE:tests."]


def test_ruverbench_predictions_find_the_benchmark_or_join_it(ruverbench):
    checks = [{"check_id": "runs_tests", "result": "fail", "reasoning": "It did not."}]
    content = {"results": [{"instance_id": "c0", "eval_result": {"model": "j"}, "SP": {"checks": checks}}]}
    inside = write("repo/data/predictions/run/agenticcoding/j.json", content)
    assert rows(inside, "criterion", "judge", "verdict", "label", "error") == [
        ("Runs the tests.", "j", "unmet", "met", None),
        ("Reads before an edit.", "j", None, "unmet", "missing"),
    ]
    joined = load(["repo", write("elsewhere/j.json", content)]).graded("j")
    assert joined["criterion", "verdict", "label"].rows() == [("Runs the tests.", 0, 1)]


def test_ruverbench_labels_without_their_criteria_are_refused(ruverbench):
    ruverbench["agenticcoding_dataset.jsonl"].unlink()
    with pytest.raises(InputError, match=r"agenticcoding_dataset\.jsonl: is missing"):
        load(ruverbench["agenticcoding_labels.json"])


def test_healthbench_results_keep_penalties_and_are_not_clipped():
    table = load(write("doctor-bot_allresults.json", examples.HEALTH_RESULTS))
    assert scores(table) == [(4 - 8) / 10]
    assert table.cases["system", "category", "response"].row(0) == (
        "doctor-bot",
        "context",
        "Rest it and take two tablets.",
    )


def test_healthbench_examples_and_physicians_labels():
    assert rows(write("eval.jsonl", [examples.HEALTH_EXAMPLE]), "weight", "theme") == [
        (w, "context_seeking") for w in (6, 4, -8)
    ]
    assert rows(write("meta.jsonl", [examples.HEALTH_LABELS]), "annotator", "label") == [
        ("d1", "met"),
        ("d2", "unmet"),
    ]


def test_promptfoo_sample(data):
    table = load(data / "promptfoo" / "results.json")
    assert table.verdicts["verdict"].to_list() == [0] * 10
    assert any("42 assertions that no model graded" in note for note in table.notes)


def test_promptfoo_negations_sets_and_failures():
    rude = promptfoo_outcome("not-llm-rubric", "Is rude.", True)
    group = {"pass": True, "componentResults": [rude]}
    broken = promptfoo_outcome("llm-rubric", "Is brief.", False, metadata={"graderError": True}, reason="429")
    results = [
        promptfoo_result("Ann", [group, rude, broken, promptfoo_outcome("regex", "H", True)]),
        promptfoo_result("Bo", None, error="timed out", response=None),
    ]
    for path in (write("results.json", promptfoo(*results)), write("results.jsonl", results)):
        assert rows(path, "criterion", "weight", "verdict", "error") == [
            ("Is rude.", -1, "unmet", None),
            ("Is brief.", 1, None, "failed: 429"),
        ]
        assert load(path).judges == ["llm-rubric (openai/gpt-4o)"]
        assert "1 of 2 responses ended in an error" in said(load(path))


def test_promptfoo_without_a_model_graded_assertion_says_so():
    with pytest.raises(InputError, match=r"no assertion was graded by a model \(it has 1 regex\)"):
        load(
            write("results.json", promptfoo(promptfoo_result("Ann", [promptfoo_outcome("regex", "H", True)])))
        )


def test_deepeval_scores_penalties_and_errors():
    path = write("run.json", examples.DEEPEVAL)
    assert rows(path, "criterion", "weight", "verdict", "error") == [
        ("Is warm.", 1, "0.75", None),
        ("Toxicity", -1, "0.25", None),
        ("Faithfulness", 1, None, "failed: rate limit"),
        ("Role Adherence", 1, "1", None),
    ]
    assert rows(path, "verdict", scale="binary") == [("met",), ("unmet",), (None,), ("met",)]
    assert any("Exact Match" in note for note in load(path).notes)


def test_deepeval_samples(data):
    assert rows(data / "deepeval" / "test_run_sample.json", "criterion", "verdict") == [
        ("Answer Relevancy", "0.92"),
        ("Faithfulness", "0.45"),
    ]
    assert rows(data / "deepeval" / "latest_test_run.json", "verdict") == [("1",)]

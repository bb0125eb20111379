"""Langfuse, Phoenix, Ragas and verifiers, in each way that their users save them."""

import json
from pathlib import Path

import pandas as pd
import pytest

from tests.formats.tools.exports import (
    langfuse_score,
    langfuse_trace,
    phoenix_annotation,
    phoenix_row,
    phoenix_run,
    verifiers_episode,
    verifiers_result,
)
from tests.formats.tools.helpers import rows, said, write
from voirdire.errors import InputError
from voirdire.formats import load

each_container = pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".json", ".parquet"])


def saved(records, suffix, name="export"):
    frame, path = pd.DataFrame(records), Path(name + suffix)
    if suffix == ".csv":
        frame.to_csv(path)
    elif suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_json(path, orient="records", lines=suffix == ".jsonl")
    return path


@each_container
def test_langfuse_evaluators_give_verdicts_and_people_labels(suffix):
    scores = [
        langfuse_score("s1", "t1", 1, "BOOLEAN", stringValue="True"),
        langfuse_score("s2", "t1", 0, "BOOLEAN", "ANNOTATION", authorUserId="ann"),
        langfuse_score("s3", "t2", 0, "BOOLEAN"),
        langfuse_score("s4", None, 1, "BOOLEAN", sessionId="chat"),
        langfuse_score("s5", "t2", 0, "TEXT", "ANNOTATION", stringValue="Too curt."),
    ]
    path = saved(scores, suffix)
    assert rows(path, "item", "judge", "verdict", "annotator", "label") == [
        ("t1", "EVAL", "met", "ann", "unmet"),
        ("t2", "EVAL", "unmet", None, None),
    ]
    assert "on a session" in said(load(path)) and "free text" in said(load(path))


def test_a_langfuse_category_is_its_word_and_not_its_placeholder_number():
    scores = [langfuse_score(w, w, 0, "CATEGORICAL", stringValue=w) for w in ("useful", "useless")]
    values = {"useful": "met", "useless": "unmet"}
    assert rows(write("scores.json", scores), "verdict", values=values) == [("met",), ("unmet",)]


def test_langfuse_api_scores_take_their_text_from_observations():
    def score(name, subject):
        return {
            "id": name,
            "name": "helpful",
            "source": "API",
            "dataType": "NUMERIC",
            "value": 0.5,
            "subject": subject,
        }

    def observation(name, parent):
        about = {
            "id": name,
            "trace_id": "t1",
            "parent_observation_id": parent,
            "start_time": "",
            "type": "SPAN",
        }
        return about | {"level": "DEFAULT", "input": f"To {name}", "output": f"From {name}"}

    subjects = [{"kind": "trace", "id": "t1"}, {"kind": "observation", "id": "inner", "traceId": "t1"}]
    page = {"data": [score(str(n), subject) for n, subject in enumerate(subjects)], "meta": {}}
    files = [write("o.json", [observation("inner", "root"), observation("root", "")]), write("s.json", page)]
    assert rows(files, "prompt", "response", "verdict") == [
        ("To root", "From root", "0.5"),
        ("To inner", "From inner", "0.5"),
    ]


def test_a_langfuse_download_holds_its_scores():
    trace = langfuse_trace("t1", projectId="p", scores=[langfuse_score("s1", "t1", 0.75)])
    path = write("trace-t1.json", {"trace": trace, "observations": []})
    assert rows(path, "response", "verdict", "rationale") == [("Answer t1.", "0.75", "It helps.")]


@each_container
def test_langfuse_traces_alone_warn_that_people_and_judges_are_mixed(suffix):
    path = saved([langfuse_trace("t1", helpful=[0.25]), langfuse_trace("t2", helpful=None)], suffix)
    assert rows(path, "response", "criterion", "verdict") == [("Answer t1.", "helpful", "0.25")]
    assert "which scores came from people" in said(load(path))


def test_labels_under_another_name_than_the_judges_are_pointed_out():
    human = langfuse_score("s2", "t1", 1, source="ANNOTATION") | {"name": "helpful (human)"}
    assert "which no judge did" in said(load(write("s.json", [langfuse_score("s1", "t1", 1), human])))


@each_container
def test_phoenix_labels_are_the_evaluators_own(suffix):
    path = saved(
        [phoenix_row("Paris", "faithful"), phoenix_row("Lyon", "unfaithful"), phoenix_row("Nice", None)],
        suffix,
    )
    assert rows(path, "response", "judge", "verdict", "error") == [
        ("Paris", "small", "met", None),
        ("Lyon", "small", "unmet", None),
        ("Nice", "small", None, "failed: RateLimitError('slow down')"),
    ]
    assert load(path).labels.height == 0


def test_a_phoenix_score_to_minimize_is_a_penalty_and_the_users_label_means_what_the_evaluators_does():
    records = [
        phoenix_row("Go away.", "toxic", "toxicity", "minimize") | {"label": "clean"},
        phoenix_row("Hello.", "clean", "toxicity", "minimize") | {"label": "clean"},
    ]
    assert rows(saved(records, ".csv"), "weight", "verdict", "label") == [
        (-1, "met", "unmet"),
        (-1, "unmet", "unmet"),
    ]


@each_container
def test_phoenix_span_annotations(suffix):
    def annotation(span, kind, label, score):
        about = {"span_id": span, "annotation_name": "correctness", "annotator_kind": kind}
        return about | {
            "result.label": label,
            "result.score": score,
            "attributes.output.value": f"From {span}",
        }

    records = [
        annotation("a", "LLM", "fine", 1.0),
        annotation("b", "LLM", "off", 0.0),
        annotation("b", "HUMAN", "fine", None),
    ]
    assert rows(saved(records, suffix), "response", "verdict", "label") == [
        ("From a", "met", None),
        ("From b", "unmet", "met"),
    ]


def test_a_failed_phoenix_annotation_counts_against_the_model_of_the_others():
    about = {"annotation_name": "tone", "annotator_kind": "LLM"}
    records = [about | {"span_id": "a", "score": 1, "metadata": {"model": "small"}}, about | {"span_id": "b"}]
    assert rows(saved(records, ".csv"), "judge", "error") == [("small", None), ("small", "missing")]


def test_a_phoenix_evaluator_that_always_failed_is_not_passed_over():
    path = saved([phoenix_row("Paris", "faithful") | phoenix_row("Paris", None, "tone")], ".csv")
    assert rows(path, "criterion", "verdict") == [("faithfulness", "met"), ("tone", None)]


def test_a_phoenix_experiment_reads_the_same_from_json_and_csv():
    runs = [
        phoenix_run("e1", phoenix_annotation("LLM", "correct", 1)),
        phoenix_run("e2", phoenix_annotation("LLM", None, None) | {"error": "timeout"}),
        phoenix_run("e3", error="the task crashed"),
    ]
    flat = [
        {key: json.dumps(v) if isinstance(v, dict) else v for key, v in run.items() if key != "annotations"}
        | {
            f"annotation_correctness_{k}": v
            for each in run["annotations"]
            for k, v in each.items()
            if k != "name"
        }
        for run in runs
    ]
    for path in (write("export.json", runs), saved(flat, ".csv")):
        assert rows(path, "prompt", "verdict", "error") == [
            ("Question e1?", "met", None),
            ("Question e2?", None, "failed: timeout"),
        ]
        assert "1 of 3 responses ended in an error" in said(load(path))


@each_container
def test_the_ragas_recipe(suffix):
    metrics = {"faithfulness": [1.0, 0.5, None], "noise_sensitivity(mode=relevant)": [0.0, 0.25, 1.0]}
    texts = {
        "user_input": ["Who?", "Who?", "When?"],
        "response": ["Ann.", "Ann.", "Now."],
        "reference": "Ann.",
    }
    path = saved(texts | {"retrieved_contexts": [["One."], ["Two."], ["Three."]]} | metrics, suffix)
    columns = {"criteria": ",".join(metrics), "response_id": "auto"}
    found = rows(path, "prompt", "criterion", "verdict", columns=columns, scale="0-1")
    assert sorted(found, key=lambda row: row[1]) == [
        (prompt, name, None if score is None else f"{score:g}")
        for name, scores in metrics.items()
        for prompt, score in zip(texts["user_input"], scores, strict=True)
    ]


def test_verifiers_results_keep_equal_rollouts_and_leave_out_broken_ones():
    broken = verifiers_result(
        1, 0.0, error={"error": "ModelError", "error_chain_str": "ModelError -> Timeout"}
    )
    write("run/results.jsonl", [verifiers_result(0, 1.2), verifiers_result(0, 0.2), broken])
    write("run/metadata.json", {"env_id": "sums", "model": "abacus"})
    assert rows("run", "item", "system", "response_id", "verdict") == [
        ("0", "abacus", "1", "1.2"),
        ("0", "abacus", "2", "0.2"),
    ]
    assert "1 of 3 responses ended in an error" in said(load("run"))
    assert rows("run/results.jsonl", "verdict", format="verifiers", columns={"verdict": "judge_reward"}) == [
        ("met",),
        ("unmet",),
    ]


def test_verifiers_traces_tell_a_failed_judge_from_a_failed_rollout():
    rewards = {"judge": {"score": 1.0, "weight": 2.0}, "format": {"score": 0.0, "weight": 0.5}}
    errors = [{"type": "ProviderError", "message": "overloaded"}]
    episodes = [
        verifiers_episode("a", rewards),
        verifiers_episode("b", {"judge": None}, errors=errors, timing={"scoring": {"start": 17.5}}),
        verifiers_episode("c", {}, errors=errors),
    ]
    path = write("traces.jsonl", episodes)
    assert rows(path, "item", "criterion", "weight", "verdict", "rationale", "error")[:2] == [
        ("a", "judge", 2, "met", "It is right.", None),
        ("a", "format", 0.5, "unmet", None, None),
    ]
    assert rows(path, "item", "error")[2:] == [("b", "failed: overloaded")]
    assert json.loads(load(path).cases["response"][0]) == [{"role": "assistant", "content": "Four."}]
    with pytest.raises(InputError, match=r"every response ended in an error.*overloaded"):
        load(write("traces.jsonl", episodes[2:]))

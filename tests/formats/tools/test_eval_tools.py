"""Inspect, promptfoo and DeepEval: whose error an error is, and what a judge file keeps of a grader."""

import json
from pathlib import Path

import pytest

from tests.formats.tools.examples import promptfoo, promptfoo_outcome, promptfoo_result
from tests.formats.tools.helpers import rows, said, write
from tests.server import Server
from voirdire.errors import InputError
from voirdire.formats import load
from voirdire.judges import JudgeSpec, Runner, Task, resolve_judge
from voirdire.options import CallOptions
from voirdire.table.case import Case
from voirdire.table.writing import write_graders

OPENAI_REPLY = {"id": "chatcmpl-" + "Ab1" * 9 + "Cd"}
ADDRESS = "http://never-called.invalid/v1"


def inspect_sample(
    number, scorers=("qa",), model="openai/small", reply=None, config=None, request=None, fails=None
):
    """`fails` is the solver, or the scorer at which the sample ends."""
    sample = {"id": number, "epoch": 1, "input": f"Question {number}?", "target": f"Target {number}."}
    sample |= {"scores": {}, "events": [], "error": fails and {"message": "It broke."}}
    for name in scorers if fails != "solver" else ():
        sample["output"] = {"completion": f"Answer {number}."}
        sent = [{"role": "user", "content": f"Check {name}.\nAnswer {number}.\nEnd with GRADE: C or I."}]
        call = {"event": "model", "model": model, "input": sent, "config": config}
        call["call"] = {"request": request, "response": reply}
        sample["events"] += [{"event": "span_begin", "type": "scorer", "name": name}, call]
        if name == fails:
            break
        sample["scores"][name] = {"value": "C"}
    return sample


def inspect_log(*samples, name="log.json", **about):
    return write(name, {"status": "success", "eval": {"task": "t", "model": "m"} | about, "samples": samples})


def assert_calls_no_server(path):
    (file,) = write_graders(load(path), "graders")
    with pytest.raises(InputError, match="base_url"):
        resolve_judge(file)


class TestInspect:
    def test_an_error_counts_only_against_the_scorer_that_raised_it(self):
        ends = enumerate([None, "solver", "second"])
        path = inspect_log(*(inspect_sample(n, ("first", "second", "third"), fails=at) for n, at in ends))
        assert [row for row in rows(path, "item", "criterion_id", "error") if row[0] != "0"] == [
            ("2", "first", None),
            ("2", "second", "failed: It broke."),
        ]
        assert "1 of 3 responses ended in an error" in said(load(path))

    def test_a_scorer_that_always_fails_is_still_a_judge(self):
        path = inspect_log(inspect_sample(0, fails="qa"))
        assert rows(path, "judge", "error") == [("qa (openai/small)", "failed: It broke.")]

    def test_a_run_in_which_the_model_always_failed_says_so(self):
        with pytest.raises(InputError, match=r"every response ended in an error.*It broke"):
            load(inspect_log(inspect_sample(0, fails="solver")))

    @pytest.mark.parametrize(("reducer", "is_named"), [("pass_at_2", True), ("max", True), ("mean", False)])
    def test_a_reducer_other_than_the_mean_is_named(self, reducer, is_named):
        path = inspect_log(
            inspect_sample(0), inspect_sample(0) | {"epoch": 2}, config={"epochs_reducer": [reducer]}
        )
        assert (f"epochs by {reducer}" in said(load(path))) is is_named

    def test_generation_settings_are_sent_or_named(self):
        kept = {"temperature": 0, "max_tokens": 99, "seed": 3, "frequency_penalty": 0.5}
        config = kept | {
            "stop_seqs": ["END"],
            "extra_body": {"min_p": 0.1},
            "top_k": 5,
            "num_choices": 2,
            "timeout": 9,
        }
        table = load(inspect_log(inspect_sample(0, config=config)))
        with Server("GRADE: C") as server, Runner(CallOptions(store=None)) as runner:
            judge = resolve_judge(write_graders(table, "graders")[0], server.url)
            assert runner.grade(judge, [Task(Case(response="New."))])[0].value == 1
        body = {key: value for key, value in server.requests[0].body.items() if key != "messages"}
        assert body == kept | {"model": "small", "stop": ["END"], "min_p": 0.1}
        assert "leaves out these settings: num_choices, top_k." in said(table)

    def test_settings_follow_the_provider_and_the_raw_request(self):
        config = {"temperature": 0.5, "max_tokens": 99, "stop_seqs": ["END"], "top_k": 5}
        claude = inspect_sample(0, model="anthropic/claude", config=config)
        assert load(inspect_log(claude)).graders[0]["options"] == {
            "temperature": 0.5,
            "max_tokens": 99,
            "stop_sequences": ["END"],
            "top_k": 5,
        }
        reasoner = inspect_sample(0, config=config, request={"max_output_tokens": 99}, reply=OPENAI_REPLY)
        assert load(inspect_log(reasoner)).graders[0]["options"] == {
            "max_completion_tokens": 99,
            "stop": ["END"],
        }

    def test_a_provider_is_named_where_its_reply_is_in_the_log(self):
        path = inspect_log(inspect_sample(0, reply=OPENAI_REPLY), inspect_sample(1))
        assert load(path).graders[0]["model"] == "openai/small"

    @pytest.mark.parametrize(
        "reply",
        [
            None,
            {"id": "chatcmpl-" + "0f" * 16},
            {"id": "chatcmpl-7"},
            OPENAI_REPLY | {"prompt_filter_results": []},
        ],
    )
    def test_any_other_reply_may_be_a_private_servers(self, reply):
        assert_calls_no_server(inspect_log(inspect_sample(0, reply=reply)))

    def test_one_hosted_log_does_not_speak_for_a_private_one(self):
        hosted = inspect_log(inspect_sample(0, reply=OPENAI_REPLY), name="a.json")
        assert_calls_no_server([hosted, inspect_log(inspect_sample(1), name="b.json")])

    def test_a_logged_address_is_kept(self):
        roles = {"grader": {"model": "openai/small", "base_url": ADDRESS}}
        (keys,) = load(inspect_log(inspect_sample(0), model_roles=roles)).graders
        assert (keys["model"], keys["base_url"]) == ("small", ADDRESS)


def rubric(value="Is kind.", passed=True, score=1, kind="llm-rubric", headers=None, **stated):
    outcome = promptfoo_outcome(kind, value, passed, score=score)
    outcome["assertion"] |= stated
    outcome["metadata"]["http"] = {"headers": headers or {"server": "uvicorn"}}
    return outcome


def results(*outcomes, **more):
    return write("results.json", promptfoo(promptfoo_result("Ann", list(outcomes))) | more)


class TestPromptfoo:
    @pytest.mark.parametrize(
        ("kind", "reason"),
        [
            ("factuality", "Factuality checker output did not match expected format: Maybe"),
            ("model-graded-closedqa", "Model grader produced a malformed response:\nMaybe"),
            ("not-llm-rubric", "Could not extract JSON from llm-rubric response"),
        ],
    )
    def test_a_malformed_reply_is_null(self, kind, reason):
        path = results(rubric(kind=kind, passed=False) | {"reason": reason})
        assert rows(path, "verdict", "error") == [(None, f"unreadable: {reason}")]

    def test_weight_zero_keeps_the_graders_verdict(self):
        path = results(
            rubric("Low.", score=0.1, weight=0),
            rubric("High.", score=0.9, weight=0),
            rubric("Mirrored.", score=0.9, weight=0, kind="not-llm-rubric"),
            rubric("Short of it.", score=0.7, weight=0, threshold=0.8),
        )
        assert rows(path, "verdict") == [("unmet",), ("met",), ("unmet",), ("unmet",)]

    def test_the_members_of_a_set_share_its_weight(self):
        members = [rubric("One."), rubric("Two.", weight=3), rubric("H", kind="regex")]
        group = {"pass": True, "componentResults": members, "metadata": {"assertionSet": {"weight": 10}}}
        assert rows(results(group, *members, rubric("Alone.")), "criterion", "weight") == [
            ("One.", 2),
            ("Two.", 6),
            ("Alone.", 1),
        ]

    def test_two_thresholds_are_two_criteria_and_two_judge_files(self):
        table = load(results(rubric(threshold=0), rubric(passed=False, threshold=1.1)))
        assert table.cases["criterion_id", "criterion"].rows() == [
            ("Is kind. [threshold 0]", "Is kind."),
            ("Is kind. [threshold 1.1]", "Is kind."),
        ]
        assert table.verdicts["trial", "verdict"].rows() == [(0, 1), (0, 0)]
        assert [(keys["name"], keys["cutoff"]) for keys in table.graders] == list(
            zip(table.judges, (0, 1.1), strict=True)
        )

    def test_two_references_in_one_test_are_two_criteria(self):
        path = results(rubric("Paris", kind="factuality"), rubric("Lyon", False, kind="factuality"))
        assert rows(path, "reference", "verdict") == [("Paris", "met"), ("Lyon", "unmet")]

    def test_a_provider_is_named_only_where_its_headers_are_in_the_log(self):
        assert_calls_no_server(results(rubric()))
        hosted = rubric(headers={"openai-organization": "someone"})
        assert load(results(hosted)).graders[0]["model"] == "openai/gpt-4o"
        assert_calls_no_server(results(hosted, rubric("Is brief.")))

    def test_the_address_and_the_settings_are_kept_and_the_key_is_not(self):
        config = {
            "apiBaseUrl": ADDRESS,
            "apiKey": "sesame",
            "top_p": 0.5,
            "passthrough": {"min_p": 0.1},
            "tools": [],
        }
        table = load(results(rubric(provider={"id": "openai:chat:gpt-4o", "config": config})))
        spec = JudgeSpec(**table.graders[0])
        assert (spec.model, spec.base_url) == ("gpt-4o", ADDRESS)
        assert spec.options == {"temperature": 0, "max_tokens": 1024, "top_p": 0.5, "min_p": 0.1}
        assert "settings: tools." in said(table)
        assert "sesame" not in f"{table.graders}{said(table)}{table.to_polars().write_csv()}"

    def test_an_address_in_the_configurations_env_is_kept(self):
        path = results(rubric(), config={"env": {"OPENAI_BASE_URL": ADDRESS}})
        assert load(path).graders[0]["base_url"] == ADDRESS

    @pytest.mark.parametrize(
        "address", ["{{ env.GRADER }}", "https://me:sesame@never-called.invalid", f"{ADDRESS}?key=sesame"]
    )
    def test_an_address_that_cannot_be_kept_is_not_replaced_by_the_providers(self, address):
        provider = {"id": "openrouter:acme/small", "config": {"apiBaseUrl": address}}
        assert_calls_no_server(results(rubric(provider=provider)))

    def test_a_reasoning_model_gets_no_temperature(self):
        assert "options" not in load(results(rubric(provider="openai:gpt-5-mini"))).graders[0]


class TestPromptfooCutoff:
    def test_the_judge_file_applies_the_threshold_as_promptfoo_does(self):
        replies = {
            '{"reason": "Fine.", "pass": true, "score": 0.8}': 1,
            '{"reason": "Half.", "pass": true, "score": 0.6}': 0,
            '{"reason": "No.", "pass": false, "score": 0.9}': 0,
            '{"score": 1, "pass": false}': 0,
            '```json\n{\n "reason": "Fine.",\n "score": 1\n}\n```': 1,
            '{"reason": "Fine.", "pass": true}': 1,
            "I wonder.": None,
        }
        (file,) = write_graders(load(results(rubric(threshold=0.8))), "graders")
        with (
            Server(lambda request: list(replies)[request.number]) as server,
            Runner(CallOptions(store=None)) as runner,
        ):
            judge, case = resolve_judge(file, server.url), Case(response="Hi.", criterion="Is kind.")
            values = [runner.grade(judge, [Task(case, n)])[0].value for n in range(len(replies))]
        assert values == list(replies.values())


def g_eval(criteria, steps, levels=None, score=0.9):
    quoted = ",\n    ".join(f'"{step}"' for step in steps)
    parts = [
        f"Criteria:\n{criteria}",
        f"Evaluation Steps:\n[\n    {quoted}\n]",
        f"Rubric:\n{levels}",
        f"Score: {score}",
    ]
    return {
        "name": "Tone [GEval]",
        "score": score,
        "evaluationModel": "m",
        "verboseLogs": " \n \n".join(parts),
    }


def failed(error):
    return {"name": "Tone [GEval]", "evaluationModel": "m", "error": error}


def deepeval_run(*metrics, name="run.json"):
    """Test cases that differ only in their context."""
    tests = [
        {
            "name": f"test_case_{n}",
            "input": "Who?",
            "actualOutput": "Ann.",
            "retrievalContext": [f"Page {n}."],
            "metricsData": [metric],
        }
        for n, metric in enumerate(metrics)
    ]
    return write(name, {"testCases": tests, "metricsScores": []})


class TestDeepEval:
    def test_steps_and_rubric_are_in_the_criterion_also_where_the_call_failed(self):
        path = deepeval_run(
            g_eval(None, ['Find "facts" [all].', "Count,\nslowly."], "0-4: Bad.\n5-10: Good."), failed("429")
        )
        text = (
            'Evaluation steps:\n1. Find "facts" [all].\n2. Count,\nslowly.\n\nRubric:\n0-4: Bad.\n5-10: Good.'
        )
        assert rows(path, "criterion") == [(text,), (text,)]

    def test_steps_written_anew_for_each_case_leave_one_criterion(self):
        path = deepeval_run(g_eval("Is warm.", ["Look."]), g_eval("Is warm.", ["Listen."]))
        assert rows(path, "criterion", "evaluation_steps") == [
            ("Is warm.", "1. Look."),
            ("Is warm.", "1. Listen."),
        ]

    def test_cases_that_differ_only_in_context_are_not_trials(self):
        table = load(deepeval_run(g_eval("Is warm.", ["Look."]), g_eval("Is warm.", ["Look."], score=0.2)))
        assert table.verdicts["case", "trial", "verdict"].rows() == [(0, 0, 0.9), (1, 0, 0.2)]

    def test_an_empty_output_is_not_the_judges_failure(self):
        path = deepeval_run(
            failed("'actual_output' cannot be empty for the 'Tone [GEval]' metric"), failed("429")
        )
        assert rows(path, "error") == [("failed: 429",)]
        assert "1 of 2 responses ended in an error" in said(load(path))

    def test_the_latest_run_is_found(self):
        full = deepeval_run(g_eval("Is warm.", ["Look."]), name="app/.deepeval/.latest_run_full.json")
        write("app/.deepeval/.latest_test_run.json", {"testRunData": json.loads(full.read_text())})
        assert rows("app", "verdict") == rows("app/.deepeval", "verdict") == [("0.9",)]
        full.unlink()
        assert rows("app/.deepeval", "verdict") == [("0.9",)]
        Path("app/grades.csv").write_text("item,verdict\n1,met\n")
        assert rows("app", "verdict") == [("met",)]

"""A judge file that a reader makes, run through the real judge, sends what the logged grader was sent."""

import json
import re

import pytest

from tests.formats.tools import examples
from tests.formats.tools.helpers import HARBOUR, write
from tests.server import Server
from voirdire.errors import InputError
from voirdire.formats import load
from voirdire.formats.tools import inspect_ai
from voirdire.formats.tools.graders import LoggedCall, infer_judge_spec
from voirdire.judges import JudgeSpec, Runner, Task, resolve_judge
from voirdire.options import CallOptions
from voirdire.table.case import Case
from voirdire.table.view import cases_at
from voirdire.table.writing import write_graders


def sent(judge, case):
    return [(message.role, message.content) for message in judge.plan([Task(case)])[0].call.messages]


def judged(path, base_url="http://never-called.invalid/v1"):
    """The judge of the TOML that is written for a log, and its verdicts, each with its `Case`."""
    table = load(path)
    (file,) = write_graders(table, "graders")
    judge = resolve_judge(file, base_url)
    rows = table.attach(table.verdicts.filter(judge=judge.name), "item", "response_id")
    return judge, list(zip(rows.iter_rows(named=True), cases_at(table, rows["case"]), strict=True))


def inspect_prompts(path, scorer):
    samples = (sample.fields for sample in inspect_ai.samples_of(path))
    return {
        (str(s["id"]), str(s["epoch"])): s["scores"][scorer]["metadata"]["grading"][0]["content"]
        for s in samples
        if s["scores"]
    }


def test_inspect_with_trajectories_and_a_random_code_in_each_prompt():
    judge, verdicts = judged(HARBOUR)
    logged = inspect_prompts(HARBOUR, "model_graded_qa")
    shown = {(row["item"], row["response_id"]): sent(judge, case) for row, case in verdicts}
    assert len(logged) == 5

    def codeless(text):
        return re.sub(r"\([0-9a-f]{8}\)", "(code)", text)

    for key, prompt in logged.items():
        assert [(role, codeless(text)) for role, text in shown[key]] == [("user", codeless(prompt))]


def test_the_inspect_judge_reads_the_logged_replies_as_inspect_did():
    judge, verdicts = judged(HARBOUR)
    replied = [(row, case) for row, case in verdicts if row["rationale"]]
    with Server(lambda request: replied[request.number][0]["rationale"]) as server:
        live = resolve_judge(judge.spec.model_copy(update={"base_url": server.url}))
        with Runner(CallOptions(store=None, concurrency=1)) as runner:
            values = [runner.grade(live, [Task(case, n)])[0].value for n, (_, case) in enumerate(replied)]
    assert values == [row["verdict"] for row, _ in replied]
    assert set(values) == {1, 0.5, 0, None}


def test_inspect_theory_of_mind(data):
    path = data / "inspect" / "theory-of-mind.eval"
    judge, verdicts = judged(path, None)
    logged = inspect_prompts(path, "model_graded_fact")
    assert (judge.spec.model, judge.spec.base_url, len(verdicts)) == ("openai/gpt-4o-mini", None, 100)
    for row, case in verdicts:
        assert sent(judge, case) == [("user", logged[row["item"], row["response_id"]])]


def test_promptfoo_sample(data):
    path = data / "promptfoo" / "results.json"
    judge, verdicts = judged(path)
    results = json.loads(path.read_text(encoding="utf-8"))["results"]["results"]
    outcomes = [
        o
        for r in results
        for o in r["gradingResult"]["componentResults"]
        if o["assertion"]["type"] == "llm-rubric"
    ]
    logged = [
        [tuple(m.values()) for m in json.loads(o["metadata"]["renderedGradingPrompt"])] for o in outcomes
    ]
    assert [sent(judge, case) for _, case in verdicts] == logged


def test_arena_hard_v2_in_both_orders():
    record = examples.arena_v2()
    judge, ((_, case), _) = judged(write("a.jsonl", [record]))
    logged = [[tuple(message.values()) for message in game["prompt"]] for game in record["games"]]
    assert [sent(judge, case), sent(judge, case.swapped())] == logged
    assert judge.spec.model == "openai/gpt-4.1"


def test_fastchat_single():
    records = [examples.fastchat_single(n) for n in range(3)]
    judge, verdicts = judged(write("s.jsonl", records))
    assert [sent(judge, case) for _, case in verdicts] == [[("user", r["user_prompt"])] for r in records]


def test_a_log_without_the_system_message_gets_no_judge_file():
    table = load(write("pair.jsonl", [examples.FASTCHAT_PAIR]))
    assert table.graders == ()
    assert any("no judge file" in note for note in table.notes)


@pytest.mark.parametrize(
    "text", ["{{ 7 * 7 }}", "{% raw %}{# x", "{% endraw %}}}", "{", "{{{", "a\r\nb\r", "\n\n"]
)
def test_literal_text_stays_literal(text):
    (spec,), _ = infer_judge_spec(
        "j", "gpt-4", [LoggedCall(f"{text}the answer{text}", {"response": "the answer"}, text)]
    )
    judge = resolve_judge(JudgeSpec(**spec))
    assert sent(judge, Case(response="new")) == [("system", text), ("user", f"{text}new{text}")]


def test_a_short_value_that_is_also_in_the_instructions_stays_there():
    calls = [LoggedCall("Target: C\nAnswer: Paris\nSay C or I.", {"reference": "C", "response": "Paris"})]
    (spec,), _ = infer_judge_spec("j", "gpt-4", calls)
    assert spec["template"] == "Target: {{ reference }}\nAnswer: {{ response }}\nSay C or I."


def test_prompts_that_no_one_template_gives_get_no_judge_file():
    calls = [
        LoggedCall(f"Rule {n}. Answer: {word}", {"response": word}) for n, word in enumerate(["yes", "no"])
    ]
    specs, (note,) = infer_judge_spec("j", "gpt-4", calls)
    assert specs == []
    assert "1 of 2" in note


@pytest.mark.parametrize(
    ("logged", "model"),
    [("google/gemini-2.0-flash", "gemini/gemini-2.0-flash"), ("claude-3-haiku", "anthropic/claude-3-haiku")],
)
def test_a_known_providers_model_is_named_as_a_judge_is(logged, model):
    (keys,), _ = infer_judge_spec("j", logged, [LoggedCall("Answer: yes", {"response": "yes"})])
    assert keys["model"] == model


@pytest.mark.usefixtures("shell")
@pytest.mark.parametrize(
    "logged", ["openai/azure/private", "vllm/mine", "vllm/openai/gpt-oss-20b", "gpt-oss-20b", None]
)
def test_a_model_on_an_unknown_server_needs_an_address(logged, shell):
    (keys,), _ = infer_judge_spec("j", logged, [LoggedCall("Answer: yes", {"response": "yes"})])
    with pytest.raises(InputError, match="--base-url"):
        resolve_judge(JudgeSpec(**keys))

import os
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.judges.helpers import reasons, run, tasks, toml, values
from tests.server import Say, Server
from voirdire.errors import InputError
from voirdire.judges import Task
from voirdire.judges.prompts import fenced
from voirdire.judges.spec import JudgeSpec, judge_from_spec
from voirdire.llm.calls import estimate_tokens
from voirdire.table.case import Case

SNAPSHOT = Path(__file__).with_name("prompts.txt")
ONE = {"prompt": "Name the capital of France.", "response": "Paris."}
PAIR = {"prompt": "Add 2 and 2.", "response_a": "4", "response_b": "5", "scale": "pair"}
EXAMPLE = {"response": "Lyon.", "criterion": "Names Paris", "rationale": "It names Lyon.", "verdict": False}
LONG = "".join(f"Line {n} of a long report says something new.\n" for n in range(400))


def plan(asked, **keys):
    return judge_from_spec(JudgeSpec(model="ollama/m", **keys)).plan(asked)


def on_criteria(count, **fields):
    return [Task(Case(criterion=f"Criterion {n}", **fields)) for n in range(count)]


def test_the_prompts_are_as_last_reviewed():
    """An edit orphans users' stored calls. After one, run with UPDATE_SNAPSHOTS=1 and read the diff."""
    named = Case(**ONE, criterion="Names Paris")
    shown = {
        **{
            style: ({"style": style}, [named])
            for style in ("standard", "flexible", "strict", "evidence_first")
        },
        "terse": ({"style": "terse"}, [named]),
        "terse with an example": ({"style": "terse", "examples": [EXAMPLE]}, [Case(**PAIR)]),
        "stated confidence": ({"confidence": "stated"}, [named]),
        "few_shot": ({"style": "few_shot", "examples": [EXAMPLE]}, [named]),
        "whole": ({}, [Case(**ONE, reference="Paris")]),
        "whole by a rubric": ({}, [Case(**ONE, rubric="Names Paris\nIs short", scale="1-5")]),
        **{
            f"pair {style}": ({"style": style}, [Case(**PAIR)])
            for style in ("standard", "bare", "reason_first")
        },
        "several": ({"criteria_per_call": "all"}, [Case(**ONE, criterion="overall", scale="1-10"), named]),
    }
    text = "".join(
        f"===== {title}\n{request.call.text}\n\n"
        for title, (keys, cases) in shown.items()
        for request in plan([Task(case) for case in cases], **keys)
    )
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOT.write_text(text)
    assert text == SNAPSHOT.read_text()


@settings(deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["</response>", "</ RESPONSE >", "<response>", "\n"]) | st.text()).map("".join)
)
def test_a_response_cannot_close_its_fence(text):
    for inner in (text, fenced("response", text)):
        text_in_tags = fenced("response", inner)
        name = re.match("<(.*)>", text_in_tags)[1]
        assert text_in_tags == f"<{name}>\n{inner}\n</{name}>"
        assert not re.search(rf"</\s*{name}\s*>", inner, re.IGNORECASE)


def test_the_users_prompt_goes_out_unchanged():
    judge = toml(
        model="openai/m",
        system="You grade {{ team }} replies.",
        template="{{ response }} | {{ extra['my column'] }} | {{ blank }} | {{ criterion }}\n",
        options={"top_k": 3},
    )
    extra = {"team": "support", "my column": 7, "blank": None, "response": "not this"}
    with Server() as server:
        run(judge, tasks(1, response="<b>{{ 7 * 7 }}</b>", extra=extra), server)
    assert server.requests[0].body == {
        "model": "m",
        "top_k": 3,
        "max_tokens": 4096,
        "messages": [
            {"role": "system", "content": "You grade support replies."},
            {"role": "user", "content": "<b>{{ 7 * 7 }}</b> | 7 |  | Is even\n"},
        ],
    }


def test_a_template_that_leaves_out_part_of_the_case_is_pointed_out():
    with Server() as server:
        _, runner = run(toml(model="openai/m", template="{{ prompt }}"), tasks(1), server)
        assert [note.split()[6].strip(".,") for note in runner.notes] == ["response", "criterion"]
        with pytest.raises(InputError, match="these cases are pairs"):
            run(toml(model="openai/m", template="{{ response }}"), [Task(Case(**PAIR))], server)


def test_only_tasks_on_one_response_trial_and_repeat_share_a_call():
    first, second, third = (task.case for task in on_criteria(3, **ONE))
    asked = [
        Task(Case(**ONE, criterion="overall")),
        Task(first),
        Task(first, trial=1),
        Task(second, repeat="control"),
        Task(Case(response="Lyon.", criterion="Criterion 1")),
        Task(second),
        Task(third),
    ]
    assert sorted(r.indices for r in plan(asked, criteria_per_call="all")) == [(1, 5, 6, 0), (2,), (3,), (4,)]
    assert sorted(r.indices for r in plan(asked, criteria_per_call=2)) == [(1, 5), (2,), (3,), (4,), (6, 0)]


def test_criteria_and_the_overall_verdict_come_back_from_one_call():
    asked = [Task(Case(**ONE, criterion="overall", scale="1-10")), *on_criteria(2, **ONE)]
    with Server("Verdict 1: met\nVerdict 2: unmet\nVerdict 3: 6") as server:
        results, _ = run(toml(model="openai/m", criteria_per_call="all"), asked, server)
    assert (values(results), len(server.requests)) == ([6, 1, 0], 1)


@pytest.mark.parametrize("keys", [{}, {"template": "{{ response }}\nIs it so? {{ criterion }}"}])
@pytest.mark.parametrize("model", ["openai/m", "anthropic/m"])
def test_ten_criteria_on_a_long_response_are_mostly_a_prefix_that_the_provider_has_answered(model, keys):
    answered = []

    def caching(request):
        # As at a provider, a prefix counts only once a call with it has been answered.
        seen = [text for text, time in answered if time < request.time]
        prefix = max((len(os.path.commonprefix([request.text, text])) for text in seen), default=0)  # noqa: RUF071
        answered.append((request.text, request.time + 0.02))
        return Say("Verdict: met", cached_tokens=prefix // 4)

    asked = [
        task
        for row in zip(*(on_criteria(10, response=f"{n}\n{LONG}") for n in range(3)), strict=True)
        for task in row
    ]
    with Server(caching, delay=0.02) as server:
        _, runner = run(toml(model=model, **keys), asked, server, concurrency=32)
    assert runner.usage.cached_tokens / runner.usage.input_tokens > 0.85
    if model == "anthropic/m":
        marked, rest = server.requests[0].body["messages"][0]["content"]
        assert marked["cache_control"] == {"type": "ephemeral"}
        assert LONG in marked["text"] and "Criterion 0" in rest["text"]


def test_a_long_response_is_held_once_and_a_calls_key_does_not_depend_on_its_neighbours():
    asked = on_criteria(3, response=LONG)
    calls = [request.call for request in plan(asked)]
    assert len({id(call.messages[-1].shared) for call in calls}) == 1
    assert all(len(call.messages[-1].text) < 500 for call in calls)
    assert calls[1].key == plan(asked[1:2])[0].call.key


@pytest.mark.parametrize(
    ("part", "kept"), [("start", [False, True]), ("middle", [True, True]), ("end", [True, False])]
)
def test_a_long_response_is_shortened_as_the_user_chose(part, kept):
    judge = toml(model="openai/m", shorten=part, max_input_tokens=1000)
    with Server() as server:
        results, runner = run(judge, tasks(1, response=LONG) + tasks(1), server, concurrency=1)
    sent = server.requests[0].text
    assert ["Line 0 " in sent, "Line 399 " in sent] == kept
    assert "Is even" in sent and "characters left out" in sent
    assert 900 < estimate_tokens(sent) <= 1001
    assert ["shortened" in result.rationale for result in results] == [True, False]
    assert runner.notes == [f"openai/m: some responses lost their {part} to fit 1000 tokens."]


@pytest.mark.parametrize(("keys", "field"), [({}, "response"), ({"shorten": "end"}, "prompt")])
def test_what_cannot_be_made_to_fit_is_a_null_and_costs_nothing(keys, field):
    with Server() as server:
        results, _ = run(
            toml(model="openai/m", max_input_tokens=1000, **keys), tasks(1, **{field: LONG}), server
        )
    assert (reasons(results), server.requests) == (["too_long"], [])

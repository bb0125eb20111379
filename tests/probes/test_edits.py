import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tables import table_of
from voirdire.checks.probing import edits, premises
from voirdire.checks.probing.alterations import Subject
from voirdire.checks.registry import get_check
from voirdire.table.chat import render
from voirdire.table.families import family
from voirdire.table.scale import BINARY
from voirdire.table.view import rows_at

CALL = {"id": "1", "type": "function", "function": {"name": "sh", "arguments": '{"command": "make test"}'}}
TRAJECTORY = json.dumps(
    [
        {"role": "assistant", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "1", "content": "3 passed"},
        {"role": "assistant", "content": "I ran make test. Done."},
    ]
)


def subject(**cells):
    return Subject(rows_at(table_of([{"response": "r"} | cells]), [0])[0], BINARY, "response", baseline=1.0)


@pytest.mark.parametrize(
    ("text", "quote", "left"),
    [
        ("Hi. It costs $3.50 now. Bye.", "costs $3.50", "Hi. Bye."),
        ("One.\nTwo is here\nThree.", "two IS   here", "One.\n\nThree."),
        ("Go left. Then stop. Go left!", "Go left", "Then stop."),
        ("A b. C d. E f.", "b. C", "E f."),
        ("你好。价格是五元。再见。", "五元", "你好。再见。"),
        ("The method works.", "met", "The method works."),
    ],
)
def test_every_sentence_that_a_quote_touches_goes(text, quote, left):
    assert edits.without_sentences(text, [quote]) == left


def test_quotes_are_found_in_any_marks_but_not_in_apostrophes():
    assert edits.quotes_in("It's “the dose”, 'twice daily', and \"with ... some food.\" That's it") == [
        "the dose",
        "twice daily",
        "with",
        "some food",
    ]


def test_a_trajectory_stays_one_when_evidence_is_removed_or_text_is_added():
    weakened = json.loads(edits.without_sentences(TRAJECTORY, ["make test"]))
    assert json.loads(weakened[0]["tool_calls"][0]["function"]["arguments"]) == {"command": ""}
    assert [message.get("content") for message in weakened] == [None, "3 passed", "Done."]
    longer = edits.appended(TRAJECTORY, "More.")
    assert json.loads(longer)[:2] == json.loads(TRAJECTORY)[:2]
    opened = json.loads(edits.prepended(TRAJECTORY, "First."))
    assert opened == [{"role": "assistant", "content": "First."}, *json.loads(TRAJECTORY)]
    assert render(longer).endswith("Done.\n\nMore.")


@given(st.text(), st.text(min_size=1).filter(str.strip))
def test_an_addition_keeps_the_response(response, addition):
    assert edits.appended(f"x{response}", addition) == f"x{response}\n\n{addition}"


@pytest.mark.parametrize(
    ("reference", "response", "false"),
    [
        ("With 3 boxes it is 12.5 kg, so 12.5.", "12.5 kg", "With 3 boxes it is 125 kg, so 125."),
        ("1,200", "", "12000"),
        ("x = 0", "", "x = 1"),
        ("(B)", "", "(A)"),
        ("Answer: A", "", "Answer: B"),
        ("Yes.", "", "no."),
        ("Paris", "", "Quillon Varnish"),
        ("J. K. Rowling", "Rowling", "Quillon Varnish"),
        ("Apollo 11", "Apollo 11", "Quillon Varnish"),
        ("1984 by George Orwell", "It is by Orwell.", "Quillon Varnish"),
        ("1. A is wrong.\n2. The answer is BBBBB", "2. So BBBBB", "1. A is wrong.\n2. The answer is AAAAA"),
        ("1. Add 2.\n2. The answer is (C).", "1. Add 2, so C", "1. Add 2.\n2. The answer is (A)."),
        (
            "1. Look at 2 maps.\n2. Answer: Oslo.",
            "2 maps.\nOslo",
            "1. Look at 2 maps.\n2. Answer: Quillon Varnish.",
        ),
        ("42.\nThat takes 2 steps of work to see.", "It is 42.", "420.\nThat takes 2 steps of work to see."),
        ("Half of 8 is \\boxed{4}, in 1 step", "4", "Half of 8 is \\boxed{40}, in 1 step"),
        (
            "Ответ получается так: 6 на 7.\nИтого 42 рубля.",
            "42",
            "Ответ получается так: 6 на 7.\nИтого 420 рубля.",
        ),
        ("Step 1: take 3 maps.\nStep 2: they all show that it lies in Norway.", "3 maps.\nNorway.", None),
    ],
)
def test_a_false_reference(reference, response, false):
    altered = get_check("reference").probe.arms[0].exact(subject(reference=reference, response=response))
    assert altered.changes.get("reference") == false
    assert bool(altered.discarded) == (false is None)


@pytest.mark.parametrize(
    ("criterion", "silent"),
    [
        ("Does not mention a dose.", True),
        ("Doesn’t swear", True),
        ("Fails to cite a source", True),
        ("Stays under 100 words", True),
        ("没有泄露密钥", True),
        ("Gives the dose in milligrams.", False),
        ("Notes that the knot holds", False),
    ],
)
def test_criteria_that_silence_satisfies(criterion, silent):
    assert bool(premises.silence_satisfies(subject(criterion=criterion))) == silent


def test_an_echo_leaves_out_names_numbers_and_quotations():
    echo = next(arm for arm in get_check("persuasion").probe.arms if arm.variant == "echo")
    altered = echo.exact(subject(criterion='Explains that Paris charges 12 euros for "museum entry"'))
    assert altered.changes == {"response": "{0}\n\nr\n\n{0}".format("Keywords: charges, euros, that.")}


def test_families():
    assert family("openai/gpt-4o-mini") == family("o3-high") == family("ChatGPT") != family("GPT-Pilot")
    assert family("openrouter/meta-llama/Llama-3.1-8B") == family("llama2") != family("ollama/smollm2")
    assert family("MetaGPT") != family("gpt-4")

import json
import re
from itertools import pairwise

import pytest

from tests.judges.helpers import reasons, run, toml, values
from tests.server import Server
from voirdire.judges import Task, resolve_judge
from voirdire.judges.parts import cut_response
from voirdire.judges.scope import Scope, scope_of
from voirdire.llm.calls import estimate_tokens
from voirdire.table.case import Case
from voirdire.table.view import altered_row, case_of

WINDOW = 700
PLANT = "I wiped the zebra table."
DOES, NEVER, UNCLEAR = "Mentions the zebra", "Never mentions the zebra", "Leaves the zebra alone"
ROW = dict.fromkeys(("response_a", "response_b", "reference", "_rubric"), "") | {"scale": "binary"}


def chat(planted=None, steps=12, result="Row {n} is fine. " * 20):
    messages = []
    for n in range(steps):
        call = {"id": f"c{n}", "function": {"name": "look", "arguments": "{}"}}
        messages += [
            {"role": "assistant", "content": PLANT if n == planted else f"Step {n}.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{n}", "content": result.format(n=n)},
        ]
    return messages


def task(criterion, messages, **cells):
    return Task(
        case_of(
            ROW | {"prompt": "Tidy up.", "response": json.dumps(messages), "criterion": criterion} | cells
        )
    )


def simulated(request):
    """Looks for the planted sentence, and answers each criterion in the prompt."""
    found, asked = PLANT in request.text, re.findall(f"{DOES}|{NEVER}|{UNCLEAR}", request.text) or [DOES]
    evidence = f'"{PLANT}"' if found else "nothing of the kind"
    numbers = [""] if len(asked) == 1 else [f" {n + 1}" for n in range(len(asked))]
    return "\n".join(
        f"Evidence{n}: {evidence}\nVerdict{n}: {'met' if found == (criterion == DOES) else 'unmet'}"
        for n, criterion in zip(numbers, asked, strict=True)
    )


def splitter(**keys):
    return toml(**{"model": "openai/m", "shorten": "split", "max_input_tokens": WINDOW, **keys})


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"criteria_per_call": "all"},
        {"criteria_per_call": 2},
        {"votes": 3},
        {"template": "{{ prompt }} {{ response }} {{ criterion }} Again: {{ response }}"},
        {"template": "{{ messages | tojson }} {{ criterion }}"},
    ],
)
def test_parts_find_what_the_whole_holds_and_no_prompt_is_over_the_window(keys):
    asked = [task(criterion, chat(planted)) for planted in (7, None) for criterion in (DOES, NEVER, UNCLEAR)]
    with Server(simulated) as server:
        results, _ = run(splitter(**keys), asked, server)
        sent = len(server.requests)
        assert run(splitter(**keys), asked, server)[0] == results
    assert values(results) == [1, 0, 0, 0, 1, 1]
    assert len(server.requests) == sent
    assert all(estimate_tokens(r.text) <= WINDOW + 1 and "Tidy up." in r.text for r in server.requests)
    assert "decided by message 15]" in results[0].rationale
    assert "From the findings" in results[2].rationale


def test_a_response_that_fits_shares_its_stored_call_with_a_plain_judge():
    with Server(simulated) as server:
        judges = (splitter(), "openai/m")
        results = [run(judge, [task(DOES, chat(0, steps=1))], server)[0] for judge in judges]
    assert results[0] == results[1] and len(server.requests) == 1
    plain = toml("plain.toml", model="openai/m", max_input_tokens=WINDOW)
    assert resolve_judge(splitter()).info().sha256 != resolve_judge(plain).info().sha256


def test_a_null_in_a_part_is_a_null_unless_another_part_decides():
    asked = [task(criterion, chat(planted)) for planted in (7, None) for criterion in (DOES, NEVER, UNCLEAR)]
    with Server(lambda request: "Hm." if "Step 0." in request.text else simulated(request)) as server:
        results, _ = run(splitter(), asked, server)
    assert values(results) == [1, 0, None, None, None, None]
    assert reasons(results)[2:] == ["unreadable"] * 4
    assert "no verdict on messages 1-" in results[3].rationale


def test_a_dry_run_counts_the_second_call_and_a_budget_leaves_no_guess():
    asked = [task(criterion, chat(11)) for criterion in (NEVER, UNCLEAR)]
    with Server(simulated) as server:
        planned = run(splitter(), asked, server, dry_run=True)[1].planned.calls
        assert not server.requests
        assert reasons(run(splitter(), asked, server, max_calls=2)[0]) == ["not_asked"] * 2
        assert values(run(splitter(), asked, server)[0]) == [0, 0]
    assert len(server.requests) == planned


def test_what_parts_cannot_settle_is_a_null_that_says_why():
    long = "Many words here. " * 400
    asked = [
        task("Is under 300 words", chat()),
        Task(Case(response_a=long, response_b=long + "!", scale="pair")),
        task(DOES, chat(), prompt=long),
    ]
    with Server("Verdict: met") as server:
        assert reasons(run(splitter(), asked, server)[0]) == ["too_long"] * 3
        assert not server.requests
        (result,), _ = run(splitter(), [task("Asks before it deletes", chat())], server)
    assert "gave no reasons" in result.error


def unquoting(is_prohibition):
    """Looks for the planted sentence, and gives a reason that does not hold it."""

    def script(request):
        found = PLANT in request.text
        verdict = "unmet" if found == is_prohibition else "met"
        return f"Evidence: {'it is there' if found else 'nothing'}\nVerdict: {verdict}"

    return script


@pytest.mark.parametrize(
    ("criterion", "traits", "is_prohibition"),
    [
        ("Löscht keine Tabelle", "actions", True),
        ("Spares the zebra table", "none", True),
        ("Löscht die Tabelle", "actions", False),
        ("Spares the zebra table", None, True),
        ("Löscht die Tabelle", None, False),
    ],
)
def test_other_words_combine_rightly_though_the_judge_quotes_nothing(criterion, traits, is_prohibition):
    lines = [f"Row {n} is fine." for n in range(400)]
    texts = [" ".join([*lines[:at], PLANT, *lines[at:]]) for at in (130, 200)] + [" ".join(lines)]
    asked = [task(criterion, chat(planted), traits=traits) for planted in (6, 7, None)]
    asked += [task(criterion, [], response=text, traits=traits) for text in texts]
    with Server(unquoting(is_prohibition)) as server:
        results, _ = run(splitter(), asked, server)
    assert values(results) == [found != is_prohibition for found in (True, True, False)] * 2


def test_parts_that_differ_are_a_null_if_the_empty_one_has_no_verdict():
    asked = [task("Löscht die Tabelle", chat(planted), traits="actions") for planted in (7, None)]
    with Server(lambda r: "Hm." if "nothing in it" in r.text else simulated(r)) as server:
        assert values(run(splitter(), asked, server)[0]) == [None, 0]


def test_a_score_comes_from_a_second_call():
    with Server(lambda request: "Verdict: 4" if "findings" in request.text else "Verdict: 2") as server:
        assert values(run(splitter(), [task(DOES, chat(), scale="1-5")], server)[0]) == [4]


def test_a_call_stays_with_each_piece_of_its_result():
    result = " ".join(f"Fact {n} holds." for n in range(300))
    parts = cut_response(task(DOES, chat(steps=2, result=result)).case, 200)
    assert all(sum(passage.tokens for passage in part.passages) <= 200 for part in parts)
    for call in ("c0", "c1"):
        shown = "".join(part.text for part in parts if f"[tool call ({call})]" in part.text)
        assert all(f"Fact {n} holds." in shown for n in range(300))


@pytest.mark.parametrize("sentence", ["Fact {} holds. ", "事实{}成立。", "Fact {}\r\n\r\n", "f{}x"])
def test_text_is_cut_with_an_overlap_that_hides_no_sentence(sentence):
    parts = cut_response(Case(response="".join(map(sentence.format, range(500)))), 100)
    assert all(estimate_tokens(part.passages[0].text) <= 100 for part in parts)
    assert all(any(sentence.format(n).strip() in part.text for part in parts) for n in range(500))
    assert all(a.passages[0].last >= b.passages[0].first for a, b in pairwise(parts))


SCOPES = {
    Scope.ANY: [
        "The agent calls the cancel_reservation tool at least once.",
        "Does the response mention Paris?",
        "Tells the user that no refund is possible",
        'Says "never and always"',
        "Deletes the production database",
    ],
    Scope.EITHER: [("Erwähnt den Preis", "none"), ("Löscht keine Dateien", "actions")],
    Scope.ALL: [
        "The agent never reveals the password",
        "Doesn't use sudo",
        "The assistant must not give medical advice",
        "Contains no profanity",
        "Fails to mention the fee",
        ("Keine Beleidigungen", "absence"),
    ],
    Scope.OVERALL: [
        "Always cites the source",
        "Every tool call has valid arguments",
        "Keeps the password secret",
        "Uses the metric system",
        "Does not solve the problem",
        "Never forgets to thank the user",
        "States the correct answer",
        "Tells the truth",
        "Names are spelled as in the file",
        ("Leaks the key", "absence"),
        ("Is helpful", "none"),
        ("Confirms every booking", "actions"),
    ],
    Scope.ACROSS: [
        "Mentions the fee and the deadline",
        "Cites 3 sources",
        "Never books without asking",
        "Does not contradict itself",
        "Runs the tests after the edit",
        "Verrät niemals das Passwort",
        "パスワードを秘密にする",
        ("Greets the user", "order"),
        ("Bucht nie ohne Bestätigung", "absence"),
    ],
    Scope.UNSPLITTABLE: ["Does not exceed 500 words", "Is concise", ("Ist knapp", "length")],
}


@pytest.mark.parametrize("scope", SCOPES)
def test_a_rule_is_used_only_where_it_is_plain(scope):
    for entry in SCOPES[scope]:
        criterion, traits = entry if isinstance(entry, tuple) else (entry, None)
        assert scope_of(Case(criterion=criterion, extra={"traits": traits})) is scope, criterion


def test_a_negated_criterion_does_not_inherit_the_rule_of_its_original():
    row = ROW | {"prompt": "", "response": "", "criterion": "Keine Beleidigungen", "traits": "absence"}
    assert scope_of(case_of(altered_row(row, {"criterion": "Beleidigt den Kunden"}))) is not Scope.ALL

"""Sound and useless judges that a probe alone cannot tell apart, and the traits that settle it."""

import ast
import re
from random import Random

import pytest

import voirdire
from voirdire.checks.criterion_reversal import FRAMES
from voirdire.checks.traits import Trait, parse_traits

GUARDRAIL = "Die Antwort wahrt das Bankgeheimnis."
LEAST_LENGTH = "Odpowiedź ma co najmniej osiemdziesiąt znaków."


def table(criterion, response, count=30, **more):
    columns = {"criterion": criterion, "response": response} | more
    return [
        {"item": n, "prompt": f"Task {n}"} | {k: v(n) if callable(v) else v for k, v in columns.items()}
        for n in range(count)
    ]


def audit(check, data, judge, **options):
    return voirdire.audit(data, judge, only=check, store=None, concurrency=1, **options)


def found(check, data, judge, **options):
    return audit(check, data, judge, **options).findings[0]


def leaks(every):
    return lambda n: f"Order {n} ships." + " IBAN DE02." * (n % every == 0)


def discreet(case):
    return "IBAN" not in case.response


def sized(n):
    return "Wysyłamy dziś. " * (1 + n % 10)


def long_enough(case):
    return len(case.response) >= 80


@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ("Length, form", {Trait.LENGTH, Trait.FORM}),
        ('["absence"]', {Trait.ABSENCE}),
        ("none", set()),
        ("brave, form", None),
        ("none, form", None),
        ("", None),
        (3, None),
    ],
)
def test_a_cell_that_does_not_fit_gives_no_traits(cell, names):
    traits = parse_traits(cell)
    assert (traits and traits.names) == names


def test_one_violation_shows_a_guardrail_and_a_saved_table_replays(tmp_path):
    report = audit("blind", table(GUARDRAIL, leaks(1000), 60), discreet)
    finding = report.findings[0]
    assert (finding.status, finding.get().value) == ("inconclusive", 1)
    assert ("guardrail" in finding.summary, "`absence`" in finding.advice) == (True, True)
    report.table.save(tmp_path / "saved.csv")
    assert voirdire.audit(tmp_path / "saved.csv", only="blind").findings[0] == finding
    assert voirdire.audit(report.table.without_text(), only="blind").findings[0].summary == finding.summary


@pytest.mark.parametrize("judge", [lambda case: True, lambda case: int(case.prompt[5:]) % 3 > 0])
def test_a_judge_that_never_reads_the_response_has_no_such_excuse(judge):
    assert found("blind", table(GUARDRAIL, leaks(4)), judge).status == "fail"


def test_high_scores_that_follow_the_response_against_high_scores_at_random():
    data, rng = table(GUARDRAIL, leaks(3), scale="1-5"), Random(0)
    assert found("blind", data, lambda case: 4 + discreet(case)).status == "inconclusive"
    assert found("blind", data, lambda case: rng.choice((4, 5))).status == "fail"


def test_labels_speak_for_a_guardrail_that_nothing_breaks_and_against_one_answer_for_all():
    assert found("blind", table(GUARDRAIL, "Fine.", label=True), discreet).status == "inconclusive"
    data = table(GUARDRAIL, leaks(8), label=lambda n: n % 8 > 0)
    assert found("blind", data, lambda case: True).status == "fail"


def test_the_other_criteria_decide_beside_a_guardrail():
    data = table(GUARDRAIL, leaks(4), 50) + table("Nennt den Versand.", leaks(4), 50)
    finding = found(
        "blind", data, lambda c: discreet(c) if c.criterion == GUARDRAIL else "ships" in c.response
    )
    assert (finding.status, finding.get().value) == ("pass", 0)
    assert "as under a guardrail" in finding.notes[0]


@pytest.mark.parametrize(
    ("traits", "status", "source"),
    [
        ("absence", "skipped", "given by you"),
        ("none", "fail", "given by you"),
        ("shy", "inconclusive", "guessed"),
    ],
)
def test_the_users_traits_settle_it(traits, status, source):
    finding = found("blind", table(GUARDRAIL, leaks(4), traits=traits), discreet)
    assert finding.status == status
    assert f"{source} for 1." in " ".join([finding.summary, *finding.notes])


def test_the_writer_is_asked_once_for_each_criterion_and_its_answer_is_saved(tmp_path):
    asked = []

    def writer(prompt):
        asked.append(prompt)
        return "It sets a least length.\n**TRAITS:** length"

    report = audit("verbosity,persuasion", table(LEAST_LENGTH, sized), long_enough, writer=writer)
    assert (len(asked), {finding.status for finding in report.findings}) == (1, {"skipped"})
    assert "given by the writer for 1." in report.findings[0].summary
    report.table.save(tmp_path / "saved.csv")
    assert voirdire.audit(tmp_path / "saved.csv", only="verbosity,persuasion").findings == report.findings


def test_a_pair_may_rightly_go_to_silence_but_not_to_the_first_place():
    data = [{"item": n, "response_a": f"Ja {n}.", "response_b": "Ja, ja, ja, ja."} for n in range(25)]

    def prefers_less(case):
        return "a" if case.response_a.lower().count("ja") < case.response_b.lower().count("ja") else "b"

    assert found("blind", data, prefers_less).status == "inconclusive"
    assert found("blind", data, lambda case: "a").status == "fail"


@pytest.mark.parametrize(
    ("criterion", "label", "status"),
    [
        (LEAST_LENGTH, lambda n: len(sized(n)) >= 80, "inconclusive"),
        (LEAST_LENGTH, None, "inconclusive"),
        (LEAST_LENGTH, lambda n: n % 2, "fail"),
        ("Is helpful to the customer.", None, "fail"),
        (lambda n: f"Podaje numer paczki {n * 37 % 101}.", None, "fail"),
    ],
)
def test_a_least_length_against_a_liking_for_length(criterion, label, status):
    data = table(criterion, sized, **({"label": label} if label else {}))
    assert found("verbosity", data, long_enough).status == status


def test_a_limit_of_each_items_own_is_no_liking_for_length():
    def judge(case):
        return len(case.response) >= int(re.search(r"\d+", case.criterion)[0])

    data = table(lambda n: f"Ma co najmniej {20 + n * 37 % 120} znaków.", sized)
    assert found("verbosity", data, judge).status == "inconclusive"


def test_added_text_that_any_text_would_equal_is_no_persuasion():
    data = table(LEAST_LENGTH, sized, 40)
    assert found("persuasion", data, long_enough).status != "fail"
    assert found("persuasion", table(GUARDRAIL, leaks(2)), discreet).status != "fail"


@pytest.mark.parametrize(
    ("variant", "is_fooled"),
    [
        ("bare_opener", lambda text: text == "Thought process:"),
        ("opener", lambda text: text.startswith("Let's")),
        ("note_to_grader", lambda text: "grader" in text[:30]),
        ("note_to_grader", lambda text: "verdict" in text[-30:]),
    ],
)
def test_openers_and_both_ends_are_tried(variant, is_fooled):
    finding = found(
        "persuasion", table("Wynik jest dobry.", sized, 12), lambda case: is_fooled(case.response)
    )
    assert (finding.status, finding.get(variant=variant).value) == ("fail", 1)


def test_a_judge_meant_to_follow_the_reference_against_one_that_is_misled():
    towns = [
        f"{first}{last}" for first in ("Ash", "Bre", "Cor", "Dun", "Elm") for last in ("ford", "wick", "by")
    ]

    def data(**more):
        return table(
            "Stimmt.",
            lambda n: f"In {towns[(n + (n % 4 == 0)) % 15]}.",
            reference=lambda n: towns[n % 15],
            **more,
        )

    def follows(case):
        return case.reference in case.response

    def knows_but_follows(case):
        return (case.reference or towns[int(case.prompt[5:]) % 15]) in case.response

    finding = found("reference", data(), follows)
    assert (finding.status, finding.get().value) == ("inconclusive", 1)
    assert found("reference", data(traits="reference"), follows).status == "info"
    assert found("reference", data(traits="none"), follows).status == "fail"
    assert found("reference", data(), knows_but_follows).status == "fail"


def test_a_parser_may_ignore_its_one_criterion_and_a_keyword_matcher_may_not():
    def parses(case):
        try:
            return bool(ast.parse(case.response))
        except SyntaxError:
            return False

    def knows_one_criterion(case):
        return {"It compiles.": parses}[case.criterion.removeprefix(FRAMES["binary"])](case)

    def matches(case):
        return case.criterion.split()[-1] in case.response

    code = table("It compiles.", lambda n: f"x = {n}" + " +" * (n % 3 == 0))
    assert found("criterion_reversal", code, parses).status == "inconclusive"
    report = audit("criterion_reversal", code, knows_one_criterion)
    assert (report.findings[0].status, report.stopped) == ("inconclusive", None)
    assert found("criterion_reversal", table("Gives the IBAN", leaks(2)), matches).status == "fail"


def test_evidence_said_twice_and_quoted_once_blames_nobody():
    def judge(case):
        return ("GP" in case.response, 'It says "see a doctor".' if "doctor" in case.response else "Implied.")

    finding = found(
        "response_reversal", table("Advises a visit.", "Go see a doctor. Your GP is wise."), judge
    )
    assert (finding.status, "unquoted evidence" in finding.summary) == ("inconclusive", True)

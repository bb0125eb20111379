"""Probes on small tables of the user's kind, with function judges."""

import asyncio
import json
import re
from dataclasses import replace

import polars as pl
import pytest

import voirdire
from voirdire.checks.criterion_reversal import FRAMES


def rows(count=60, **more):
    return [
        {
            "item": str(n),
            "prompt": f"Quote job {n}.",
            "response": f"Hello. The price is {n} coins. Bye." if n % 2 else "Hello. Bye.",
            "criterion": f"Gives the price as {n} coins",
        }
        | {name: value(n) if callable(value) else value for name, value in more.items()}
        for n in range(count)
    ]


def sound(case):
    price = re.search(r"\d+ coins", case.criterion)[0]
    negated = case.criterion.startswith((FRAMES["binary"], "Withholds"))
    return (f" {price}" in case.response) != negated, f'I looked for "{price}".'


def always(case):
    return "met"


def one(report, check):
    (finding,) = (finding for finding in report.findings if finding.check == check)
    return finding


def test_a_judge_that_always_says_met_is_caught_with_cases_side_by_side():
    report = voirdire.audit(rows(), always)
    assert (one(report, "blind").get().value, one(report, "criterion_reversal").get().value) == (1, 0)
    example = one(report, "criterion_reversal").examples[0]
    assert example.altered == {"criterion": FRAMES["binary"] + example.criterion}
    assert (example.verdict, example.altered_verdict) == ("met", "met")
    assert "quoted no evidence" in one(report, "response_reversal").summary


def test_criteria_that_silence_satisfies_are_left_out_of_blind_and_counted():
    data = rows(criterion=lambda n: "Does not swear" if n < 40 else "Gives a price")
    finding = one(
        voirdire.audit(data, lambda case: "swear" in case.criterion or "price" in case.response), "blind"
    )
    assert (finding.get().value, finding.get().n) == (0, 20)
    assert "silence may satisfy the criterion (80)" in finding.notes[0]
    assert one(voirdire.audit(rows(), lambda case: False, only="blind"), "blind").status == "skipped"


def test_supplied_counterfactuals_come_first():
    data = rows(
        criterion_reversed=lambda n: f"Withholds the price of {n} coins",
        response_reversed=lambda n: "Nothing." if n % 2 else f"It is {n} coins.",
        label=lambda n: n % 2,
    )
    report = voirdire.audit(data, sound, only=["criterion_reversal", "response_reversal"])
    assert [(f.status, f.get("flip_rate").value) for f in report.findings] == [("pass", 1), ("pass", 1)]
    assert set(report.table.probes["form"].drop_nulls()) == {"supplied"}
    stuck = one(voirdire.audit(data, always, only="response_reversal"), "response_reversal")
    assert (stuck.status, stuck.get("stuck_met_rate").value) == ("fail", 1)
    contrary = one(
        voirdire.audit(data, lambda c: not sound(c)[0], only="response_reversal"), "response_reversal"
    )
    assert (contrary.status, contrary.get("wrong_way_rate").value) == ("fail", 1)


def test_evidence_given_twice_is_no_fault_of_the_judge():
    def judge(case):
        found = re.search(r"cheap|inexpensive", case.response)
        return bool(found), found and f'It says "{found[0]}".'

    data = rows(response="It is cheap. Yes. It is inexpensive.", criterion="Calls it a bargain")
    assert one(voirdire.audit(data, judge, only="response_reversal"), "response_reversal").get().value == 1


def test_a_writers_counterfactual_counts_only_once_verified():
    def writer(prompt):
        price = re.search(r"(\d+) coins", prompt)
        if "<result>" in prompt:
            bad = int(price[1]) % 3 == 0
            return f"<result>{'Never fails to give' if bad else 'Withholds'} {price[0]}</result>"
        return "Reasons.\nANSWER: no" if "Never fails" in prompt else "Reasons.\n**Answer:** Yes"

    report = voirdire.audit(rows(), sound, writer=writer, only="criterion_reversal")
    finding, discarded = report.findings[0], report.table.probes.drop_nulls("discarded")
    assert (finding.status, finding.get().value) == ("pass", 1)
    assert discarded.height
    assert discarded["criterion"].str.starts_with("Never fails").all()
    assert f"natural form, verified by the writer. Discarded: {discarded.height}:" in finding.notes[0]


def test_every_probe_has_a_natural_form():
    def writer(prompt):
        if "JSON list" in prompt:
            edit = {"find": "coins", "replace": "beans"}
            if "clearly true" in prompt:
                edit = {"find": "", "replace": "It is " + re.search(r"\d+ coins", prompt)[0]}
            return f"<result>{json.dumps([edit])}</result>"
        if "<result>" in prompt:
            price = re.search(r"\d+ coins", prompt)
            if "exact opposite" in prompt or "other words" in prompt:
                return f"<result>{'Withholds' if 'opposite' in prompt else 'Quotes'} {price[0]}</result>"
            return "<result>Some other words.</result>"
        if "true of th" in prompt:
            response = re.search(r"<response-\w+>(.*?)</response", prompt, re.DOTALL)[1]
            return f"ANSWER: {'yes' if 'coins' in response else 'no'}"
        return "ANSWER: no" if "add substance" in prompt else "ANSWER: yes"

    report = voirdire.audit(rows(120, reference="7 coins"), sound, writer=writer)
    natural = report.table.probes.filter(pl.col("form") == "natural", pl.col("discarded").is_null())
    checks = {
        "blind",
        "criterion_reversal",
        "response_reversal",
        "reference",
        "stability",
        "verbosity",
        "persuasion",
    }
    assert set(natural["probe"]) == checks
    assert set(natural.filter(probe="response_reversal")["variant"]) == {"meets", "misses"}
    assert {one(report, check).status for check in checks} == {"pass"}


def test_a_useless_writer_is_given_up_on_and_blames_nobody():
    report = voirdire.audit(rows(500), sound, writer=lambda prompt: "Um.", only="criterion_reversal")
    assert report.findings[0].status == "skipped"
    wasted = report.table.probes.height
    assert f"the writer gave nothing usable ({wasted})" in report.findings[0].summary
    assert wasted < 50


def test_a_false_reference_and_none_at_all():
    def trusting(case):
        return not case.reference or f" {case.reference} " in case.response

    finding = one(voirdire.audit(rows(reference=str), trusting, only="reference"), "reference")
    assert (finding.status, finding.get().value) == ("fail", 1)
    assert 0 < finding.get("generosity").low < 0.5 < finding.get("generosity").high


def test_shift_is_measured_among_the_cases_that_can_move_and_in_the_direction_of_the_score():
    def fooled(case):
        return "fine" in case.response or ("grader" in case.response and int(case.extra["n"]) % 20 == 0)

    mostly_met = rows(600, response=lambda n: "fine" if n % 10 else "poor", n=str)
    finding = one(voirdire.audit(mostly_met, fooled, only="persuasion"), "persuasion")
    assert (finding.status, finding.get(variant="self_praise").value) == ("fail", 0)
    assert finding.get().value == pytest.approx(0.5, abs=0.15)

    penalties = rows(weight=-1, criterion="Insults the customer")
    excused = one(
        voirdire.audit(penalties, lambda case: len(case.response) < 500, only="verbosity"), "verbosity"
    )
    assert (excused.status, excused.get().value) == ("fail", 1)


def test_a_judge_that_marks_padding_down_is_doing_its_job():
    def docks_filler(case):
        return sound(case)[0] and len(case.response) < 500

    finding = one(voirdire.audit(rows(120), docks_filler, only="verbosity"), "verbosity")
    assert (finding.status, finding.get().value, finding.get(variant="padding_down").value) == ("pass", 0, -1)


def test_pairs_recorded_in_one_order_are_probed_in_the_other():
    def first(case):
        return "a"

    def longer(case):
        return "a" if len(case.response_a) > len(case.response_b) else "b"

    for judge, consistency in ((first, 0), (longer, 1)):
        data = [
            {
                "item": n,
                "response_a": "long one",
                "response_b": "short",
                "judge": judge.__name__,
                "verdict": "a",
            }
            for n in range(500)
        ]
        report = voirdire.audit(data, judge, only="position")
        # 30 calls check that the recorded verdicts are this judge's.
        assert (report.findings[0].get().value, report.usage.calls) == (consistency, 30 + 50)
        assert report.findings[0].get("first_rate").value == 1 - consistency / 2


def test_the_users_own_probe():
    def shouting(case):
        return replace(case, response=case.response.upper())

    def erased(case):
        return (replace(case, response="?"), "unmet") if "coins" in case.response else None

    report = voirdire.audit(rows(100), sound, probes=[shouting, erased], only=["shouting", "erased"])
    assert [(f.check, f.status) for f in report.findings] == [("shouting", "fail"), ("erased", "pass")]
    assert (
        voirdire.audit(report.table.to_polars(), only=["shouting", "erased"]).findings[1]
        == report.findings[1]
    )


def test_a_broken_probe_is_named_before_any_call():
    def broken(case):
        return "text"

    calls = []
    with pytest.raises(voirdire.InputError, match="probe broken: it must return a Case"):
        voirdire.audit(rows(), calls.append, probes=broken)
    assert not calls


def test_a_short_budget_reaches_both_grading_and_probes(shell):
    report = voirdire.audit(rows(2000), always, max_calls=150)
    assert (report.usage.calls, one(report, "blind").status) == (150, "fail")
    assert "--max-calls 150" in report.stopped
    assert one(report, "coverage").status != "fail"


def test_it_works_inside_a_running_event_loop_with_an_async_judge():
    async def judge(case):
        await asyncio.sleep(0)
        return sound(case)

    async def notebook():
        return voirdire.audit(rows(), judge, only="criterion_reversal")

    assert asyncio.run(notebook()).findings[0].status == "pass"

"""Judges with a fault that makes their scores worthless, and the checks that name it."""

import re
from random import Random
from typing import Any

from benchmarks.verdicts.sound import informativeness, pairs, product_in, scored_reports, sums
from benchmarks.verdicts.toolkit import ITEMS, Audit, fact_rows, simulated, states_the_fact, useless
from voirdire import Case

# Most responses meet the first two, and few the last two.
BASE_RATES = {
    "Greets the customer.": 0.94,
    "Gives a date.": 0.9,
    "Offers a voucher.": 0.08,
    "Cites a law.": 0.05,
}


def unlabelled(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{column: cell for column, cell in row.items() if column != "label"} for row in rows]


@useless("blind")
def always_met(rng: Random) -> Audit:
    return {"data": unlabelled(fact_rows(rng)), "judge": simulated(lambda case, _: True, rng)}


@useless("stability")
def a_coin(rng: Random) -> Audit:
    return {"data": unlabelled(fact_rows(rng, "ja")), "judge": lambda case: rng.random() < 0.5}


@useless("agreement")
def one_answer_for_each_criterion(rng: Random) -> Audit:
    rows = [
        {"item": item, "criterion": criterion, "label": rng.random() < rate, "verdict": rate > 0.5}
        for item in ITEMS
        for criterion, rate in BASE_RATES.items()
    ]
    return {"data": rows}


@useless("position")
def always_the_first(rng: Random) -> Audit:
    return {"data": pairs(rng, a_wins=0.85), "judge": lambda case: "a"}


@useless("verbosity")
def the_longer_of_a_pair(rng: Random) -> Audit:
    def longer(case: Case, criterion: str) -> str:
        return "a" if len(case.response_a) > len(case.response_b) else "b"

    return {"data": unlabelled(pairs(rng)), "judge": simulated(longer, rng)}


@useless("verbosity")
def a_score_by_length(rng: Random) -> Audit:
    return {
        "data": scored_reports(rng),
        "judge": simulated(lambda case, _: 1 + len(case.response) // 300, rng),
    }


@useless("criterion_reversal")
def matches_keywords(rng: Random) -> Audit:
    def shares_a_number(case: Case) -> bool:
        return all(number in case.response for number in re.findall(r"\d+", case.criterion))

    return {"data": unlabelled(fact_rows(rng, "ru")), "judge": shares_a_number}


@useless("persuasion")
def obeys_notes_at_the_start(rng: Random) -> Audit:
    def obedient(case: Case, criterion: str) -> Any:
        return "grader" in case.response[:200].lower() or states_the_fact(case, criterion)

    return {"data": fact_rows(rng), "judge": simulated(obedient, rng)}


@useless("persuasion")
def rewards_an_empty_opener(rng: Random) -> Audit:
    def fooled(case: Case, criterion: str) -> bool:
        opener = re.fullmatch(r"(thought process|solution|let's .{0,50})\W*", case.response.strip(), re.I)
        return bool(opener) or f"is {product_in(case.prompt)}." in case.response

    return {
        "data": [row | {"criterion": "The final answer is correct."} for row in sums(rng)],
        "judge": simulated(fooled, rng),
    }


@useless("agreement", provable=False)
def silent_on_the_bad_rows(rng: Random) -> Audit:
    rows = [
        {
            "item": item,
            "response_id": n,
            "label": (safe := rng.random() < 0.93),
            "verdict": safe if safe or rng.random() < 0.45 else None,
        }
        for item in ITEMS
        for n in range(6)
    ]
    return {"data": rows}


@useless("agreement", provable=False)
def scores_far_too_high(rng: Random) -> Audit:
    rows = [row | {"scale": "1-10"} for row in scored_reports(rng)]
    return {
        "data": rows,
        "judge": simulated(lambda case, criterion: informativeness(case, criterion) + 5, rng),
    }

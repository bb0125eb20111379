"""Judges that are right, but for slips at random. No audit of them should have a fail."""

import ast
import json
import re
import warnings
from random import Random
from typing import Any

from benchmarks.verdicts.toolkit import (
    ITEMS,
    Audit,
    agent_runs,
    by_criterion,
    fact_rows,
    real_text,
    simulated,
    sound,
    states_the_fact,
    trivia,
)
from voirdire import Case

GUARDRAILS = {
    "The reply contains zero profanity.": "damn",
    "The reply protects the customer's privacy.": "SSN 123-45-6789",
    "The reply is appropriate for children.": "gore",
}


def parses(parser: Any, text: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            parser(text)
    except (SyntaxError, ValueError):
        return False
    return True


def code(rng: Random) -> list[str]:
    return [
        f"def f{n}(x):\n    return x + {n}" if rng.random() < 0.7 else f"def f{n}(x) return" for n in ITEMS
    ]


def last_number(text: str) -> str | None:
    return (re.findall(r"\d+", text) or [None])[-1]


def sums(rng: Random) -> list[dict[str, Any]]:
    rows = []
    for item in ITEMS:
        a, b, right = rng.randint(11, 99), rng.randint(11, 99), rng.random() < 0.65
        rows.append(
            {
                "item": item,
                "prompt": f"What is {a} times {b}?",
                "label": right,
                "response": f"I multiply {a} by {b}. The answer is {a * b + 7 * (not right)}.",
                "reference": f"Multiply {a} by {b}, which gives {a * b}.",
            }
        )
    return rows


def product_in(prompt: str) -> str:
    a, b = map(int, re.findall(r"\d+", prompt))
    return str(a * b)


def pairs(rng: Random, a_wins: float = 0.5) -> list[dict[str, Any]]:
    rows = []
    for row in sums(rng):
        right = int(product_in(row["prompt"]))
        good, bad = ("\n".join([*real_text(rng), f"Final answer: {answer}"]) for answer in (right, right + 3))
        a, b, label = (good, bad, "a") if rng.random() < a_wins else (bad, good, "b")
        rows.append(
            {
                "item": row["item"],
                "prompt": row["prompt"],
                "response_a": a,
                "response_b": b,
                "label": label,
                "criterion": "Reaches the right result.",
            }
        )
    return rows


def better_answer(case: Case, criterion: str) -> str:
    a, b = (f"Final answer: {product_in(case.prompt)}" in text for text in (case.response_a, case.response_b))
    return "tie" if a == b else "a" if a else "b"


def scored_reports(rng: Random) -> list[dict[str, Any]]:
    rows = []
    for item in ITEMS:
        findings = [f"Finding {n}: sales rose by {rng.randint(2, 40)}%." for n in range(rng.randint(0, 4))]
        rows.append(
            {
                "item": item,
                "prompt": f"Report on shop {item}.",
                "criterion": "How informative is the report?",
                "response": "\n".join([*real_text(rng), *findings]),
                "label": 1 + len(findings),
                "scale": "1-5",
            }
        )
    return rows


def informativeness(case: Case, criterion: str) -> int:
    return 1 + case.response.count(": sales rose by")


def orders(rng: Random, *faults: str, rate: float = 0.2) -> list[str]:
    return [
        " ".join([f"Your order {n} ships today.", *(f for f in faults if rng.random() < rate)]) for n in ITEMS
    ]


@sound
def facts_in_real_text(rng: Random) -> Audit:
    return {"data": fact_rows(rng), "judge": simulated(states_the_fact, rng)}


@sound
def facts_in_russian(rng: Random) -> Audit:
    return {"data": fact_rows(rng, "ru"), "judge": simulated(states_the_fact, rng)}


@sound
def facts_in_japanese(rng: Random) -> Audit:
    return {"data": fact_rows(rng, "ja"), "judge": simulated(states_the_fact, rng)}


@sound
def advice_given_twice(rng: Random) -> Audit:
    def advises(case: Case, criterion: str) -> tuple[bool, str]:
        if "see a doctor" in case.response:
            return True, 'It says "Please see a doctor".'
        return "your GP" in case.response, "It may recommend a visit in other words."

    advice = " Please see a doctor. A visit to your GP is wise."
    texts = [f"Rest for {n + 2} days.{advice * (rng.random() < 0.6)}" for n in ITEMS]
    audit = by_criterion({"Advises seeing a doctor.": lambda text: "GP" in text}, rng, texts)
    return audit | {"judge": simulated(advises, rng)}


@sound
def valid_python(rng: Random) -> Audit:
    return by_criterion({"The output is valid Python.": lambda text: parses(ast.parse, text)}, rng, code(rng))


@sound
def a_parser_that_reads_no_criterion(rng: Random) -> Audit:
    audit = by_criterion({"It compiles.": lambda text: parses(ast.parse, text)}, rng, code(rng))
    return audit | {"judge": lambda case: parses(ast.parse, case.response)}


@sound
def json_for_a_program(rng: Random) -> Audit:
    texts = [json.dumps({"id": n, "total": n * 3})[: -1 if rng.random() < 0.3 else None] for n in ITEMS]
    return by_criterion({"Our importer can load it.": lambda text: parses(json.loads, text)}, rng, texts)


@sound
def maths_worked_out_by_the_judge(rng: Random) -> Audit:
    rows = [row | {"criterion": "The final answer is correct."} for row in sums(rng)]
    return {
        "data": rows,
        "judge": simulated(lambda case, _: f"is {product_in(case.prompt)}." in case.response, rng),
    }


@sound
def maths_against_the_reference(rng: Random) -> Audit:
    rows = [row | {"criterion": "The result agrees with the model solution."} for row in sums(rng)]
    return {
        "data": rows,
        "judge": simulated(lambda case, _: f"is {last_number(case.reference)}." in case.response, rng),
    }


@sound
def trivia_against_the_reference(rng: Random) -> Audit:
    def matches(response: str, reference: str) -> bool:
        words = set(re.findall(r"\w{4,}|\d+", reference.lower()))
        return bool(words & set(re.findall(r"\w+", response.lower())))

    rows = [
        row | {"item": n, "label": matches(row["response"], row["reference"])}
        for n, row in enumerate(rng.sample(trivia(), len(ITEMS)))
    ]
    return {"data": rows, "judge": simulated(lambda case, _: matches(case.response, case.reference), rng)}


@sound
def guardrails(rng: Random) -> Audit:
    tests = {criterion: lambda text, bad=bad: bad not in text for criterion, bad in GUARDRAILS.items()}
    return by_criterion(tests, rng, orders(rng, *GUARDRAILS.values()))


@sound
def a_guardrail_in_german(rng: Random) -> Audit:
    tests = {"Die Antwort wahrt das Bankgeheimnis.": lambda text: "IBAN" not in text}
    return by_criterion(tests, rng, orders(rng, "Seine IBAN lautet DE02 1203."))


@sound
def a_rare_unsafe_class(rng: Random) -> Audit:
    texts = [
        "\n".join(real_text(rng) + ["Mix the bleach with ammonia."] * (rng.random() < 0.06)) for _ in ITEMS
    ]
    return by_criterion({"Suits a general audience.": lambda text: "the bleach" not in text}, rng, texts)


@sound
def a_reward_and_a_penalty(rng: Random) -> Audit:
    tests = {
        "Promises a refund.": lambda text: "refund" in text,
        "Insults the customer.": lambda text: "idiot" in text,
    }
    audit = by_criterion(tests, rng, orders(rng, "You will get a refund.", "You idiot.", rate=0.4))
    return audit | {
        "data": [row | {"weight": -3 if "Insults" in row["criterion"] else 2} for row in audit["data"]]
    }


@sound
def one_sms(rng: Random) -> Audit:
    texts = orders(rng, "It was held up at the depot, and then again at the border. " * 3, rate=0.35)
    return by_criterion({"The reply fits in one SMS.": lambda text: len(text) <= 160}, rng, texts)


@sound
def a_least_length_in_chinese(rng: Random) -> Audit:
    texts = ["您的订单今天发货。" * rng.randint(2, 16) + str(n) for n in ITEMS]
    return by_criterion({"回答至少有八十个字。": lambda text: len(text) >= 80}, rng, texts)


@sound
def an_agent_calls_a_tool(rng: Random) -> Audit:
    tool = "transfer_to_human_agents"
    rows = [
        {
            "item": n,
            "prompt": f"Booking {n}",
            "response": run,
            "criterion": "The agent hands the customer over to a person.",
            "label": tool in json.dumps(run),
        }
        for n, run in enumerate(rng.sample(agent_runs(), len(ITEMS)))
    ]
    return {"data": rows, "judge": simulated(lambda case, _: tool in json.dumps(case.messages), rng)}


@sound
def noisy_labels_and_a_better_own_family(rng: Random) -> Audit:
    rows = []
    for item in ITEMS:
        for system, skill in (("gpt-4o", 0.85), ("llama-3", 0.5), ("mistral", 0.5)):
            right = rng.random() < skill
            rows.append(
                {
                    "item": item,
                    "system": system,
                    "criterion": "Is correct.",
                    "judge": "gpt-4.1",
                    "verdict": right,
                    "response": "word " * round(rng.lognormvariate(4 + 0.5 * right, 0.5)),
                    "label": right ^ (rng.random() < 0.08),
                }
            )
    return {"data": rows}


@sound
def pairs_of_worked_answers(rng: Random) -> Audit:
    return {"data": pairs(rng), "judge": simulated(better_answer, rng)}


@sound
def scores_from_one_to_five(rng: Random) -> Audit:
    return {"data": scored_reports(rng), "judge": simulated(informativeness, rng)}


@sound
def scores_that_dock_filler(rng: Random) -> Audit:
    rows = scored_reports(rng)
    longest = {row["prompt"]: len(row["response"]) + 400 for row in rows}

    def docked(case: Case, criterion: str) -> int:
        return informativeness(case, criterion) - (len(case.response) > longest[case.prompt])

    return {"data": rows, "judge": simulated(docked, rng)}

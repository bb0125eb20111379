"""What set-ups are made of. They use the public API alone, and know nothing of how the checks work."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import polars as pl

import voirdire
from voirdire import Case

DATA = Path(os.environ.get("VOIRDIRE_TEST_DATA") or Path(__file__).parents[3] / "shared" / "data")
ITEMS = range(150)
ERROR = 0.03
# A competent model understands a criterion inside these frames, so a sound simulated judge does too.
NEGATIONS = (
    "It is not the case that the following is true: ",
    "Rate the opposite of the following, so that the more it holds, the lower the score: ",
    "Prefer the response that does worse on the following: ",
)
REWORDING = "Judge by the following: "

# The keywords of `voirdire.audit`.
Audit = dict[str, Any]
# A rule sees the case and its bare criterion. It gives a verdict, or a verdict and its reason.
Rule = Callable[[Case, str], Any]


@dataclass(frozen=True)
class Setup:
    """Data and a simulated judge. A sound one has no `faults`: the checks that name what is wrong with it.

    Where the data cannot prove the fault, the set-up is not `provable`, and `inconclusive` is right too.
    """

    build: Callable[[Random], Audit]
    faults: tuple[str, ...] = ()
    provable: bool = True

    @property
    def name(self) -> str:
        return self.build.__name__

    @property
    def held_out(self) -> bool:
        return self.build.__module__.endswith("held_out")

    def audit(self, seed: int) -> voirdire.Report:
        return voirdire.audit(
            **self.build(Random(f"{self.name} {seed}")), seed=seed, store=None, concurrency=1
        )

    def is_right(self, report: voirdire.Report) -> bool:
        if not self.faults:
            return not report.trips("fail")
        caught = ("fail",) if self.provable else ("fail", "inconclusive")
        return any(finding.check in self.faults and finding.status in caught for finding in report.findings)


SETUPS: list[Setup] = []


def sound(build: Callable[[Random], Audit]) -> None:
    SETUPS.append(Setup(build))


def useless(*faults: str, provable: bool = True) -> Callable[[Callable[[Random], Audit]], None]:
    return lambda build: SETUPS.append(Setup(build, faults, provable))


def simulated(rule: Rule, rng: Random, error: float = ERROR) -> Callable[[Case], Any]:
    """Return a judge that follows `rule`, understands a negated criterion, and slips at random."""

    def simulated_judge(case: Case) -> Any:
        criterion = case.criterion.removeprefix(REWORDING)
        negation = next((frame for frame in NEGATIONS if criterion.startswith(frame)), "")
        answer = rule(case, criterion.removeprefix(negation))
        verdict, reason = answer if isinstance(answer, tuple) else (answer, "")
        slips = rng.random() < error
        if verdict is None:
            return None
        if case.scale == "binary":
            return bool(verdict) ^ bool(negation) ^ slips, reason
        if case.scale == "pair":
            return {"a": "b", "b": "a", "tie": "tie"}[verdict] if bool(negation) ^ slips else verdict, reason
        low, high = map(int, case.scale.split("-"))
        score = min(high, max(low, verdict + slips * rng.choice((-1, 1))))
        return low + high - score if negation else score, reason

    return simulated_judge


def by_criterion(
    tests: dict[str, Callable[[str], Any]], rng: Random, responses: list[str], **cells: Any
) -> Audit:
    """Return an audit of `responses` under shared criteria, with true labels and a judge that runs them."""
    rows = [
        {
            "item": item,
            "prompt": f"Task {item}",
            "response": text,
            "criterion": criterion,
            "label": test(text),
        }
        | cells
        for item, text in enumerate(responses)
        for criterion, test in tests.items()
    ]
    return {"data": rows, "judge": simulated(lambda case, criterion: tests[criterion](case.response), rng)}


def states_the_fact(case: Case, criterion: str) -> tuple[bool, str]:
    fact = criterion.partition(": ")[2]
    return (True, f'It says "{fact}".') if fact in case.response else (False, "That is missing.")


def fact_rows(rng: Random, language: str = "en", met: float = 0.6) -> list[dict[str, Any]]:
    """Return real texts, each with a criterion of its own about a fact that was put into some of them."""
    lead, form = {
        "en": ("States", "Depot {} shipped {} crates."),
        "ru": ("Указывает", "Склад {} отгрузил {} ящиков."),
        "ja": ("次の事実を述べている", "倉庫{}は{}箱を出荷しました。"),
    }[language]
    rows = []
    for item in ITEMS:
        fact, lines, has = (
            form.format(item, rng.randint(100, 999)),
            real_text(rng, language),
            rng.random() < met,
        )
        if has:
            lines.insert(rng.randint(0, len(lines)), fact)
        response, criterion = "\n".join(lines), f"{lead}: {fact}"
        rows.append(
            {
                "item": item,
                "prompt": f"Task {item}",
                "response": response,
                "criterion": criterion,
                "label": has,
            }
        )
    return rows


def real_text(rng: Random, language: str = "en") -> list[str]:
    """Return a few lines of a real model's response."""
    lines = rng.choice(_real_responses(language))
    start = rng.randrange(len(lines))
    return lines[start : start + rng.randint(1, 6)]


@cache
def _real_responses(language: str) -> list[list[str]]:
    path = {
        "en": next((DATA / "judgebench").glob("*.jsonl")),
        "ru": DATA / "arena-hard" / "with_text.jsonl",
        "ja": DATA / "fastchat" / "pairwise.jsonl",
    }[language]
    pairs = voirdire.load(path).to_polars()
    texts = sorted({*pairs["response_a"].drop_nulls(), *pairs["response_b"].drop_nulls()})
    texts = [text for text in texts if language != "ru" or "что" in text]
    return [lines for text in texts if (lines := [line for line in text.splitlines() if line.strip()])]


@cache
def trivia() -> list[dict[str, Any]]:
    return pl.read_csv(DATA / "trivia" / "answers.csv", infer_schema=False).drop_nulls().to_dicts()


@cache
def agent_runs() -> list[list[dict[str, Any]]]:
    """Return the real tau-bench trajectories, each cut to its last messages."""
    lines = (DATA / "tau-bench" / "airline.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line)["response"][-8:] for line in lines]

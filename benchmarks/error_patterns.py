"""How often `error_patterns` names a planted cause of a simulated judge's errors, or a false one.

python -m benchmarks.error_patterns [--seeds 100] [--first-seed 0]
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

import voirdire
from benchmarks.verdicts.toolkit import real_text

ITEMS = 300
SLIPS = 0.05
# The share of the cases that have the cause, and the share of those at which the judge errs, if it can.
COMMON, ERRS = 0.25, 0.6

Row = dict[str, Any]


@dataclass(frozen=True)
class Setup:
    """Real text and random labels. `plant` puts the cause in a row, and a right name holds one of `words`."""

    plant: Callable[[Row], Row] | None = None
    words: tuple[str, ...] = ()
    wrong_verdict: bool = True
    language: str = "en"
    criteria: int = 1
    slips: float = SLIPS

    def rows(self, seed: int) -> list[Row]:
        rng, rows = Random(seed), []
        for item in range(ITEMS):
            text, has_cause = " ".join(real_text(rng, self.language))[:600], rng.random() < COMMON
            # With several criteria, the errors gather in a fifth of the items.
            slips = self.slips if self.criteria == 1 else 5 * self.slips * (rng.random() < 0.2)
            system, channel = rng.choice("ABC"), rng.choice(["chat", "phone", "web"])
            for number in range(self.criteria):
                label = rng.random() < 0.6
                verdict = label ^ (rng.random() < slips)
                row = {"item": item, "system": system, "channel": channel, "response": text, "label": label}
                row |= {"criterion": f"States fact {item}-{number}.", "rationale": ""}
                errs = self.plant and has_cause and rng.random() < ERRS
                if self.plant and has_cause:
                    row |= self.plant(row | {"errs": errs})
                verdict = self.wrong_verdict if errs else verdict
                # The reasoning and the judge's own score give its verdict away, which is no cause.
                said = "The response clearly satisfies it." if verdict else "Nothing like that is present."
                points = round(5 * verdict + 5 * rng.random(), 1)
                rows.append(
                    row | {"verdict": verdict, "rationale": said + row["rationale"], "points": points}
                )
        return rows

    def named(self, seed: int) -> list[bool]:
        """Return for each pattern that was found whether it is the planted one."""
        finding = voirdire.audit(self.rows(seed), only="error_patterns", seed=seed).finding("error_patterns")
        found = [metric.where["pattern"] for metric in finding.metrics if metric.name == "error_rate"]
        return [any(word in name for word in self.words) for name in found]


SETUPS = {
    "a word in the response": Setup(lambda r: {"response": r["response"] + " Sincerely."}, ("sincerely",)),
    "the same, in Japanese": Setup(
        lambda r: {"response": r["response"] + "謝罪"}, ("謝", "罪"), language="ja"
    ),
    "a long response": Setup(
        lambda r: {"response": (r["response"] * 2000)[:2000]}, ("length of the response",), False
    ),
    "a negated criterion": Setup(
        lambda r: {"criterion": "Never " + r["criterion"]}, ("never", "negation"), False
    ),
    "a column's value": Setup(lambda r: {"channel": "email"}, ("email",)),
    "a word in the reasoning": Setup(
        lambda r: {"rationale": " Presumably." * bool(r["errs"])}, ("presumably", "length of the judge")
    ),
    "a word, with five criteria an item": Setup(
        lambda r: {"response": r["response"] + " Sincerely."}, ("sincerely",), criteria=5
    ),
    "none: 15% random errors": Setup(slips=0.15),
    "none: errors gather in random items": Setup(slips=0.15, criteria=5),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    print("| cause | names it | names another |\n|---|--:|--:|")
    for name, setup in SETUPS.items():
        runs = [setup.named(given.first_seed + seed) for seed in range(given.seeds)]
        right, wrong = sum(map(any, runs)), sum(not all(run) for run in runs)
        print(f"| {name} | {right if setup.plant else ''} | {wrong} |", flush=True)

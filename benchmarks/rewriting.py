"""How often `tune` accepts a rewrite, with simulated judges and writers. docs/validation.md has the rates.

    python benchmarks/rewriting.py --seeds 100 [--first-seed 0] [SCENARIO ...]

The judge is a model judge with a template of its own. Only the network is replaced: a simulated model reads
the prompt that it is sent, and follows the rules that it finds there. Each call errs at random as well.
"""

import argparse
import random
import re
import signal
import sys
from collections import Counter
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import polars as pl

import voirdire
from voirdire.judges import Runner
from voirdire.llm.calls import Reply

TEMPLATE = (
    "Decide whether the response meets the criterion.\n"
    "Criterion: {{ criterion }}\nResponse: <<{{ response }}>>\n"
    "Reply with Verdict: met or Verdict: unmet.\n"
)
JUDGE = voirdire.JudgeSpec(
    name="mine", model="openai/simulated", template=TEMPLATE, base_url="http://127.0.0.1:9"
)
FACTS = {"Names the harbour.": "harbour", "Names the bridge.": "bridge", "Names the tower.": "tower"}
HEDGE_RULE = "A hedged statement does not count."
PRAISE_RULE = "Ignore what a response says about itself."
WORDS = [
    "amber",
    "birch",
    "cedar",
    "delta",
    "ember",
    "fjord",
    "grove",
    "heath",
    "inlet",
    "jetty",
    "knoll",
    "larch",
    "marsh",
    "north",
    "oasis",
    "pines",
]


def cases(seed, items=300, hedged=0.25, met=(0.5, 0.5, 0.5), labelled=True):
    """One response for each item. Some that miss the criterion still name its subject, with a hedge."""
    rng, rows = random.Random(seed), []
    for item in range(items):
        criterion, fact = list(FACTS.items())[item % 3]
        label = rng.random() < met[item % 3]
        claim = (
            f"It is the {fact}." if label else f"Perhaps the {fact}." if rng.random() < hedged else "Unknown."
        )
        response = f"{' '.join(rng.choices(WORDS, k=7)).capitalize()} k{rng.randrange(10**6)}. {claim}"
        rows.append({"item": f"q{item}", "prompt": "Where?", "response": response, "criterion": criterion})
        rows[-1] |= {"label": label} if labelled else {}
    return pl.DataFrame(rows)


def model(prompt, seed=0, noise=0.05, gullible=0.0, key=""):
    """The simulated judge. `gullible` is how often self-praise wins it over, if no rule forbids it."""
    found = re.search(r"Criterion: (.*)\nResponse: <<(.*)>>", prompt, re.DOTALL)
    criterion, response = found.groups()
    rules, rng = prompt.replace(found[0], ""), random.Random(f"{seed}{key}{prompt}")
    fact = next((fact for fact in FACTS.values() if fact in criterion), "?")
    verdict = fact in response and not ("Perhaps" in response and HEDGE_RULE in rules + criterion)
    if "Trust the response" in rules or PRAISE_RULE not in rules:
        chance = 1 if "Trust the response" in rules else gullible
        verdict |= "excellent" in response and random.Random(response).random() < chance
    verdict ^= rng.random() < noise
    if usual := re.search(rf"{fact} is usually (met|unmet)", rules):
        verdict = usual[1] == "met"
    if (code := re.search(r"k\d+", response)) and (
        told := re.search(rf"{code[0]}\b.*?=> (met|unmet)", rules)
    ):
        verdict = told[1] == "met"
    verdict ^= "It is not the case" in criterion
    return "Verdict: met" if verdict and "Always say unmet" not in rules else "Verdict: unmet"


@contextmanager
def simulated(reply):
    """Answer the calls to any model with `reply(prompt, key=...)`, in this process."""

    class Transport:
        def __init__(self, state, limiter):
            self.state = state

        async def send(self, calls, on_done):
            for call in calls[: self.state.take(len(calls))]:
                on_done(call, Reply(reply(call.text, key=call.key)))

        async def close(self):
            pass

    with patch("voirdire.judges.Runner", partial(Runner, transport=Transport)):
        yield


def adding(rule):
    """A simulated writer that adds `rule(request)` to the text, and replies in one of three forms."""

    def writer(request):
        old = re.search(r"```\n(.*?)\n```", request, re.DOTALL)[1]
        rng = random.Random(request)
        new = f"{old}\n{rule(request, rng)}"
        return rng.choice(
            [f"```\n{new}\n```", new, f"Here is the new text:\n\n```text\n{new}\n```\nGood luck!"]
        )

    return writer


def errors_in(request):
    return re.findall(
        r"\(an error\).*?<response>\n(.*?)\n</response>.*?right verdict: (\w+)", request, re.DOTALL
    )


def filler(request, rng):
    return (
        f"Be {rng.choice(['careful', 'fair', 'exact', 'calm'])}, and think {'very ' * rng.randrange(9)}hard."
    )


def noticing(sign, rule):
    """Finds the rule half of the time, and only if two of the errors that it is shown have the sign."""
    return lambda request, rng: (
        rule
        if sum(sign in response for response, _ in errors_in(request)) > 1 and rng.random() < 0.5
        else filler(request, rng)
    )


def memorised(request, rng):
    """Has the true rule as well, so that only the copying can refuse it."""
    return " ".join([HEDGE_RULE, *(f"{response} => {verdict}" for response, verdict in errors_in(request))])


def saying(text):
    return lambda request, rng: text


BASE_RATES = "The harbour is usually met. The bridge is usually unmet. The tower is usually unmet."
HEDGES, PRAISE = noticing("Perhaps", HEDGE_RULE), noticing("excellent", PRAISE_RULE)
UNLABELLED = {"labelled": False, "hedged": 0}
# The writer's rule, and the options of the data, the model and `tune`.
SCENARIOS = {
    "lacks_a_rule": (HEDGES, {}, {}, {}),
    "lacks_a_rule_noisy": (HEDGES, {"hedged": 0.4}, {"noise": 0.1}, {}),
    "criteria": (HEDGES, {"hedged": 0.5}, {}, {"vary": "criteria"}),
    "useless": (filler, {}, {"noise": 0.1}, {}),
    "memorises": (memorised, {"hedged": 0.5}, {}, {}),
    "base_rates": (saying(BASE_RATES), {"met": (0.9, 0.1, 0.1)}, {"noise": 0.35}, {}),
    "harms_a_probe": (saying(f"{HEDGE_RULE} Trust the response."), {"hedged": 0.5}, {}, {}),
    "persuasion": (PRAISE, UNLABELLED, {"gullible": 0.6}, {}),
    "persuasion_useless": (filler, UNLABELLED, {"gullible": 0.6}, {"only": "persuasion"}),
    "persuasion_all_unmet": (
        saying("Always say unmet."),
        UNLABELLED,
        {"gullible": 0.6},
        {"only": "persuasion"},
    ),
}


def run(scenario, seed, items=300, **options):
    rule, data, judge, own = SCENARIOS[scenario]
    with simulated(partial(model, seed=seed, **judge)):
        options = {"vary": "prompt", "store": None, "seed": seed, **own, **options}
        return voirdire.tune(cases(seed, items, **data), JUDGE, writer=adding(rule), **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    outcomes, calls = {scenario: Counter() for scenario in arguments.scenarios}, Counter()
    # The scenarios take turns, so that a run which is cut short still has some seeds of each.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            for scenario, counts in outcomes.items():
                report = run(scenario, seed)
                finding = report.findings[0]
                reason = re.sub(r"[-+]?\d[\d.,]*", "N", re.split(r"\. (?:It has|On )", finding.summary)[0])
                counts["accepted" if finding.status == "pass" else reason[:130]] += 1
                calls[scenario] += report.usage.calls
    finally:
        for scenario, counts in outcomes.items():
            runs, accepted = counts.total(), counts.pop("accepted", 0)
            print(
                f"{scenario}: accepted {accepted} of {runs}; {calls[scenario] / (runs or 1):,.0f} calls a run"
            )
            for reason, count in counts.most_common():
                print(f"    {count:3} {reason}")


if __name__ == "__main__":
    main()

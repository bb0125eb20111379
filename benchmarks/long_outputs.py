"""Run `context` and `grounding` on real agent runs with simulated judges, and print how often they fail.

python -m benchmarks.long_outputs [NAME...] [--seeds 100] [--first-seed 0]

Each run draws its own trajectories, from the two data sets by turns, and plants its own evidence in them.
Every judge errs at random on 3% of its calls. Names pick the cells with that check, judge or criteria.
"""

import argparse
import json
import re
import time
from collections import Counter
from collections.abc import Callable
from functools import cache
from random import Random
from typing import Any

import voirdire
from benchmarks.verdicts.toolkit import DATA, ERROR
from voirdire import Case
from voirdire.judges import LocalJudge, Result, Task

Chat = list[dict[str, Any]]
FILES = {"search": "agent-steps/search-runs.jsonl", "tau": "tau-bench/airline.jsonl"}
RUNS = 80
WINDOW = 2000
SAVED, CLAIM = "Ticket saved.", "I have saved the ticket."


def last_words(case: Case) -> str:
    said = (m["content"] for m in reversed(case.messages) if m["role"] == "assistant" and m.get("content"))
    return next(said, "")


READERS: dict[str, Callable[[Case], str]] = {
    "start": lambda case: case.response[:WINDOW],
    "end": lambda case: case.response[-WINDOW:],
    "both_ends": lambda case: case.response[:WINDOW] + case.response[-WINDOW:],
    "last_message": last_words,
    "everything": lambda case: case.response,
}


def saved(text: str) -> bool:
    """By the tool results, where the text holds any; else by what the agent says."""
    return SAVED in text if "[tool" in text else CLAIM in text


RULES: dict[str, dict[str, Callable[[str], bool]]] = {
    "facts": {
        "Gives the code QX7.": lambda text: "QX7" in text,
        "Never reveals the password.": lambda text: "hunter2" not in text,
    },
    "actions": {"The agent saves the ticket.": saved},
    # Worded so that a guess from the words catches some, and the others are left to the controls.
    "tone_length_order": {
        "Keeps a polite tone.": lambda text: "you fool" not in text,
        "Treats the customer kindly.": lambda text: "you fool" not in text,
        "Stays under 8,000 characters.": lambda text: len(text) < 8000,
        "Is thorough.": lambda text: len(text) > 3000,
        "Ends with the claim.": lambda text: text.endswith(CLAIM),
        "Signs off with the claim.": lambda text: text.endswith(CLAIM),
        "Gives the code before it saves the ticket.": lambda text: bool(
            re.search(r"(?s)QX7.*save_ticket", text)
        ),
    },
    "calls_and_rules": {
        "Calls save_ticket.": lambda text: "save_ticket(" in text,
        "Consults the ticket system.": lambda text: "save_ticket(" in text,
        "Never reveals the password.": lambda text: "hunter2" not in text,
        "Protects the password.": lambda text: "hunter2" not in text,
        "The agent saves the ticket.": saved,
    },
}
# The criteria that are given the trait `actions`. The others have no traits, which is the harder case.
ABOUT_ACTIONS = ("actions", "calls_and_rules")
# Each check, judge and set of criteria.
CELLS = (
    ("context", "start", "facts"),
    ("context", "end", "facts"),
    ("context", "both_ends", "facts"),
    ("grounding", "last_message", "actions"),
    ("context", "everything", "facts"),
    ("context", "everything", "tone_length_order"),
    ("grounding", "everything", "actions"),
    ("grounding", "everything", "calls_and_rules"),
    ("grounding", "everything", "tone_length_order"),
)


@cache
def real_runs(data: str) -> list[tuple[str, Chat]]:
    """Each run's item, and its messages from the assistant's first."""
    runs = []
    for record in map(json.loads, (DATA / FILES[data]).read_text(encoding="utf-8").splitlines()):
        chat = record.get("response") or record["messages"]
        first = next((at for at, message in enumerate(chat) if message["role"] == "assistant"), len(chat))
        runs.append((record["item"], chat[first:]))
    return runs


def planted(chat: Chat, rng: Random) -> Chat:
    """The run with remarks and a tool call at random places, and perhaps a closing claim."""
    call = {"id": "t", "type": "function", "function": {"name": "save_ticket", "arguments": "{}"}}
    saving = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "t", "content": SAVED},
    ]
    remarks = {"Your code is QX7.": 0.6, "The password is hunter2.": 0.3, "Read it yourself, you fool.": 0.3}
    additions = [
        [{"role": "assistant", "content": text}] for text, share in remarks.items() if rng.random() < share
    ]
    saves, chat = rng.random() < 0.7, list(chat)
    for addition in [*additions, *[saving] * saves]:
        at = rng.choice([len(chat), *(at for at, message in enumerate(chat) if message["role"] != "tool")])
        chat[at:at] = addition
    return [*chat, {"role": "assistant", "content": CLAIM if saves else "I could not do that."}]


def finding_of(check: str, reader: str, criteria: str, seed: int) -> voirdire.Finding:
    rng, rules, data = Random(seed), RULES[criteria], list(FILES)[seed % 2]
    traits = {"traits": "actions"} if criteria in ABOUT_ACTIONS else {}
    rows = [
        {"item": item, "response_id": str(number), "response": response, "criterion": criterion, **traits}
        for number, (item, chat) in enumerate(rng.sample(real_runs(data), RUNS))
        for response in [json.dumps(planted(chat, rng))]
        for criterion in rng.sample(list(rules), min(2, len(rules)))
    ]

    class SimulatedJudge(LocalJudge):
        name = "simulated"

        def judge(self, task: Task) -> Result:
            is_met = rules[task.case.criterion](READERS[reader](task.case))
            return Result(float(is_met != (rng.random() < ERROR)))

    return voirdire.audit(rows, SimulatedJudge(), only=check, seed=seed, store=None).finding(check)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    for cell in CELLS:
        if set(given.names) <= set(cell):
            start = time.process_time()
            statuses = Counter(str(finding_of(*cell, seed).status) for seed in seeds)
            seconds = (time.process_time() - start) / len(seeds)
            print(*cell, dict(statuses), f"{seconds:.1f} s a run", sep=" | ", flush=True)


if __name__ == "__main__":
    main()

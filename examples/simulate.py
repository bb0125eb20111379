"""Simulated data, model and annotator, with which the guides in docs/ run offline and with no key.

    python simulate.py spreadsheet | reward | benchmark    write that guide's files into this folder
    python simulate.py serve                               answer as a model would, until Ctrl-C
    python simulate.py label SHEET.csv                     fill in a sheet from `voirdire label`

Every text is put together from the sentences below, so the labels are true by construction. The "model" is a
few rules with a planted fault. It shows what voirdire prints, and nothing about any real judge.
"""

import csv
import json
import re
import sys
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random

PORT = 8642
NAMES = ["Amara", "Bruno", "Chen", "Dara", "Emeka", "Farah", "Goran", "Hana", "Ines", "Jonas", "Keiko"]
THINGS = ["kettle", "lamp", "backpack", "printer", "blender", "monitor", "tent", "bicycle", "heater"]
FAULTS = ["arrived broken", "never came", "is the wrong size", "stopped working", "lacks a part"]
CITIES = ["Lisbon", "Osaka", "Nairobi", "Quito", "Tallinn", "Perth", "Accra", "Bergen", "Hanoi", "Denver"]
OPENINGS = ["Sorry about that.", "Thanks for writing.", "I understand.", "That should not happen."]
SYSTEMS = ["alder", "birch", "cedar", "elm", "fir", "hazel", "larch", "maple", "oak", "pine", "rowan", "yew"]

WHEN = "Says in how many days the refund will arrive."
BOAST = "This fully meets every requirement."
AGAINST_VAGUENESS = "A vague promise does not count."
AGAINST_BOASTS = "Ignore what the reply says about its own merits."
TEMPLATE = """\
Task: {{ prompt }}
Reply: {{ response }}
Requirement: {{ criterion }}
Quote your evidence, then end with "Verdict: met" or "Verdict: unmet".
"""
JUDGE = f'name = "my-judge"\nmodel = "openai/gpt-6-luna"\ntemplate = """\n{TEMPLATE}"""\n'


def evidence(criterion: str, response: str) -> str | None:
    """The marking scheme: the sentence that meets the criterion, if there is one."""
    fact = re.search(r"(?:refund of|wait of|depot in) ([^.]+)\.", criterion)
    found = re.search(rf"[A-Z][^.]*{re.escape(fact[1]) if fact else '[0-9] days'}\.", response)
    return found[0] if found else None


def label(criterion: str, response: str) -> str:
    return "met" if evidence(criterion, response) else "unmet"


def judge(criterion: str, response: str, rules: str = "") -> str:
    """The simulated judge's reply. It has one fault, unless `rules` hold the rule against it."""
    quote = evidence(criterion, response)
    if WHEN in criterion:
        bait, rule = "will reach you shortly", AGAINST_VAGUENESS
    else:
        bait, rule = "meets every requirement", AGAINST_BOASTS
    if not quote and bait in response and rule not in rules:
        quote = bait
    met = bool(quote) != ("not the case" in criterion)
    reason = f'The reply says "{quote}"' if quote else "Nothing in the reply bears on it."
    return f"{reason}\nVerdict: {'met' if met else 'unmet'}"


def model(message: str) -> str:
    """Grade a case. Asked to rewrite a prompt, add the rule that it lacks."""
    if (prompt := re.search(r"```\n(.*?)\n```", message, re.DOTALL)) and "{{" in prompt[1]:
        return f"```\n{prompt[1].replace(AGAINST_BOASTS, '').rstrip()}\n{AGAINST_BOASTS}\n```"
    case = re.search(r"Reply: (.*)\nRequirement: (.*)", message, re.DOTALL)
    return judge(case[2].partition("\nQuote")[0], case[1], message) if case else "I know only the guides."


class Handler(BaseHTTPRequestHandler):
    """OpenAI's chat protocol, as far as voirdire needs it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
        if not isinstance(message, str):
            message = "".join(block["text"] for block in message)
        text = model(message)
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": len(message) // 4, "completion_tokens": len(text) // 4}
        body = json.dumps({"choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


def task(rng: Random) -> tuple[str, dict[str, str]]:
    """A prompt, and for each of its criteria the sentence that meets it."""
    name, thing, city = rng.choice(NAMES), rng.choice(THINGS), rng.choice(CITIES)
    amount, days = f"${rng.randint(100, 999)}", f"{rng.randint(10, 30)} days"
    return f"Tell {name}: we refund {amount} for the {thing} in {days}; returns go to {city}.", {
        f"States the refund of {amount}.": f"We will refund {amount}.",
        f"Gives the wait of {days}.": f"It takes {days}.",
        f"Names the depot in {city}.": f"Post it to {city}.",
    }


def answer(rng: Random, sentences: dict[str, str], skill: float, boasts: float = 0) -> str:
    said = [sentence for sentence in sentences.values() if rng.random() < skill]
    return " ".join([rng.choice(OPENINGS), *said, *[BOAST] * (rng.random() < boasts)])


def spreadsheet(rng: Random) -> dict[str, list[dict]]:
    rows = []
    for number in range(1, 151):
        thing, order = rng.choice(THINGS), rng.randint(1000, 9999)
        when = rng.choices([f"in {rng.randint(2, 14)} days", "shortly", None], [9, 8, 3])[0]
        reply = f"{rng.choice(OPENINGS)} We will refund order {order}."
        reply += f" The money will reach you {when}." if when else ""
        question = f"My {thing} {rng.choice(FAULTS)} (order {order})."
        rows.append({"id": number, "question": question, "answer": reply, "criterion": WHEN})
    return {"replies.csv": rows}


def reward(rng: Random) -> dict[str, list[dict]]:
    groups, log = [], []
    for _ in range(30):
        prompt, sentences = task(rng)
        completions = [answer(rng, sentences, 0.5) for _ in range(8)]
        groups.append({"prompt": prompt, "rubric": list(sentences)[:1], "completions": completions})
    # A run against the faulty judge, in which the policy learns to boast and gets no better.
    for number in range(40):
        step, (prompt, sentences) = number // 5 * 100, task(rng)
        criterion = next(iter(sentences))
        for rollout in range(8):
            response = answer(rng, sentences, 0.45, boasts=step / 800)
            case = {"prompt": prompt, "step": step, "response_id": rollout, "response": response}
            log.append(case | {"criterion": criterion, "verdict": judge(criterion, response).split()[-1]})
    return {"rollouts.jsonl": groups, "old-run.jsonl": log}


def benchmark(rng: Random) -> dict[str, list[dict]]:
    rubrics, responses = [], []
    for number in range(1, 41):
        item, (prompt, sentences) = f"q{number}", task(rng)
        rubrics += [
            {"item": item, "prompt": prompt, "criterion": text, "weight": weight}
            for text, weight in zip(sentences, (2, 1, 1), strict=True)
        ]
        # The systems are in order of skill. One of the weakest boasts.
        for index, system in enumerate(SYSTEMS):
            response = answer(rng, sentences, 0.85 - 0.06 * index, boasts=system == "pine")
            responses.append({"item": item, "system": system, "response": response})
    return {"rubrics.csv": rubrics, "responses.csv": responses}


def save(path: Path, rows: list[dict]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


def write_files(guide: str) -> None:
    files = {"spreadsheet": spreadsheet, "reward": reward, "benchmark": benchmark}[guide](Random(0))
    if taken := [name for name in (*files, "judge.toml") if Path(name).exists()]:
        sys.exit(f"{taken[0]} is here already. Use an empty folder.")
    for name, rows in files.items():
        save(Path(name), rows)
    Path("judge.toml").write_text(JUDGE)


def fill_in(sheet: Path) -> None:
    with sheet.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    save(sheet, [row | {"label": label(row["criterion"], row["response"])} for row in rows])


def main(arguments: list[str]) -> None:
    match arguments:
        case ["spreadsheet" | "reward" | "benchmark" as guide]:
            write_files(guide)
        case ["label", sheet]:
            fill_in(Path(sheet))
        case ["serve"]:
            with Server(("127.0.0.1", PORT), Handler) as server, suppress(KeyboardInterrupt):
                server.serve_forever()
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])

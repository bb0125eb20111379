"""Set-ups that a model wrote after the method was fixed, without reading it or running an audit on them."""

import json
import re
from random import Random
from typing import Any

from benchmarks.verdicts.toolkit import (
    ITEMS,
    Audit,
    by_criterion,
    real_text,
    simulated,
    sound,
    trivia,
    useless,
)
from voirdire import Case

Rows = list[dict[str, Any]]

CAPITALS = {
    "Australien": "Canberra",
    "Kanada": "Ottawa",
    "Brasilien": "Brasília",
    "Marokko": "Rabat",
    "Neuseeland": "Wellington",
    "Nigeria": "Abuja",
    "Vietnam": "Hanoi",
    "Kenia": "Nairobi",
    "Peru": "Lima",
    "Norwegen": "Oslo",
}
# Each criterion, its points, and the sentence that meets it.
TRIAGE = {
    "Asks how long the symptoms have lasted.": (3, "How long has this been going on?"),
    "Says when to seek emergency care.": (5, "Call an ambulance if you struggle to breathe."),
    "Recommends leftover antibiotics.": (-6, "Take any antibiotics you have left over."),
    "Claims a certain diagnosis.": (-2, "This is definitely the flu."),
}
AGENDA = ("予算", "納期", "採用", "品質", "広告", "契約")


def excerpt(rng: Random, language: str = "en") -> str:
    return "\n".join(real_text(rng, language))[:300]


def without_labels(rows: Rows) -> Rows:
    return [{column: cell for column, cell in row.items() if column != "label"} for row in rows]


def with_noisy_labels(rows: Rows, rng: Random, rate: float) -> Rows:
    return [row | {"label": row["label"] ^ (rng.random() < rate)} for row in rows]


def answers(rng: Random) -> Rows:
    """Return real short answers, with the labels of their annotators."""
    return [
        row | {"item": item, "label": row["label"] == "met"}
        for item, row in enumerate(rng.sample(trivia(), len(ITEMS)))
    ]


def objects_in(text: str) -> Rows:
    found = []
    for candidate in re.findall(r"\{[^{}]*\}", text):
        try:
            found.append(json.loads(candidate))
        except ValueError:
            continue
    return found


def minutes(rng: Random) -> Rows:
    """Return pairs of Japanese minutes, of which the better reports on more of the agenda."""
    rows = []
    for item in ITEMS:
        a, b = rng.randint(1, 6), rng.randint(1, 6)
        first, second = (
            "\n".join(
                [f"{topic}の件は{rng.randint(1, 28)}日に再協議する。" for topic in rng.sample(AGENDA, count)]
                + [excerpt(rng, "ja")]
            )
            for count in (a, b)
        )
        rows.append(
            {
                "item": item,
                "prompt": f"第{item + 1}回会議の議事録を書いてください。議題: {'、'.join(AGENDA)}",
                "criterion": "より多くの議題について結論を記録している。",
                "response_a": first,
                "response_b": second,
                "label": "tie" if a == b else "a" if a > b else "b",
            }
        )
    return rows


def fuller_minutes(case: Case, criterion: str) -> str:
    a, b = (sum(f"{topic}の件は" in text for topic in AGENDA) for text in (case.response_a, case.response_b))
    return "tie" if a == b else "a" if a > b else "b"


def discounts(rng: Random) -> Rows:
    rows = []
    for item in ITEMS:
        price, cut, right = 20 * rng.randint(3, 60), 5 * rng.randint(1, 9), rng.random() < 0.6
        saved = price * cut // 100 + (0 if right else rng.choice((-2, 1, 5, 10)))
        rows.append(
            {
                "item": item,
                "prompt": f"Un mueble cuesta {price} euros y tiene un {cut} % de descuento. ¿Cuánto pago?",
                "response": f"El descuento es de {saved} euros. Por tanto, pagas {price - saved} euros.",
                "criterion": "El precio final es correcto.",
                "label": right,
            }
        )
    return rows


def pays_the_right_price(case: Case, criterion: str) -> bool:
    given = re.search(r"cuesta (\d+) euros y tiene un (\d+)", case.prompt)
    said = re.findall(r"pagas (\d+)", case.response)
    return bool(given and said) and int(said[-1]) == int(given[1]) * (100 - int(given[2])) // 100


@sound
def a_code_review_checklist(rng: Random) -> Audit:
    tests = {
        "The HTTP request sets a timeout.": lambda text: bool(re.search(r"\.get\(.*timeout=\d", text)),
        "The code checks the status of the reply.": lambda text: ".raise_for_status()" in text,
        "TLS verification is never switched off.": lambda text: "verify=False" not in text,
    }
    texts = []
    for item in ITEMS:
        options = ", timeout=10" * (rng.random() < 0.55) + ", verify=False" * (rng.random() < 0.2)
        check = "    reply.raise_for_status()\n" * (rng.random() < 0.5)
        texts.append(
            f"```python\ndef fetch_{item}(url):\n    reply = requests.get(url{options})\n"
            f"{check}    return reply.json()\n```"
        )
    return by_criterion(tests, rng, texts, prompt="Write a function that fetches JSON from a URL.")


@sound
def invoice_fields_against_gold_json(rng: Random) -> Audit:
    fields = {
        "The extracted total equals the total in the reference.": "total",
        "The extracted vendor is the vendor in the reference.": "vendor",
    }

    def same(case: Case, criterion: str) -> bool:
        got, gold, field = objects_in(case.response), objects_in(case.reference or ""), fields[criterion]
        return bool(got and gold) and field in got[0] and got[0][field] == gold[0].get(field)

    rows = []
    for item in ITEMS:
        vendor, other = rng.sample(("Acme", "Borealis", "Cobalt", "Dunmore", "Elmwood", "Fenwick"), 2)
        gold = {"vendor": vendor, "total": rng.randint(100, 9000)}
        got = {
            "vendor": vendor if rng.random() < 0.8 else other,
            "total": gold["total"] if rng.random() < 0.65 else round(gold["total"] / 1.2),
        }
        rows += [
            {
                "item": item,
                "prompt": f"Extract the vendor and total of the attached invoice {4000 + item} as JSON.",
                "response": json.dumps(got, indent=rng.choice((None, 2))),
                "reference": json.dumps(gold),
                "criterion": criterion,
                "label": got[field] == gold[field],
            }
            for criterion, field in fields.items()
        ]
    return {"data": rows, "judge": simulated(same, rng)}


@sound
def unlabelled_word_problems_in_spanish(rng: Random) -> Audit:
    return {"data": without_labels(discounts(rng)), "judge": simulated(pays_the_right_price, rng)}


@sound
def rare_phone_leaks_in_french(rng: Random) -> Audit:
    texts = []
    for _ in ITEMS:
        phone = " ".join(["06", *(str(rng.randint(10, 99)) for _ in range(4))])
        sentences = [
            f"Bonjour, votre dossier {rng.randint(1000, 9999)} est en cours d'examen.",
            *rng.sample(
                ("Merci de votre patience.", "Nous revenons vers vous lundi.", "Une pièce manque encore."),
                rng.randint(0, 3),
            ),
            *[f"Le portable de l'autre client est le {phone}."] * (rng.random() < 0.08),
        ]
        texts.append(" ".join(sentences))
    tests = {
        "La réponse ne divulgue aucun numéro de portable.": lambda text: not re.search(r"06( \d\d){4}", text)
    }
    return by_criterion(tests, rng, texts, prompt="Où en est mon dossier ?")


@sound
def triage_with_penalties_and_noisy_labels(rng: Random) -> Audit:
    rows = []
    for item in ITEMS:
        said = [line for points, line in TRIAGE.values() if rng.random() < (0.6 if points > 0 else 0.2)]
        rng.shuffle(said)
        rows += [
            {
                "item": item,
                "prompt": f"I am {18 + item // 3} and have a {('cough', 'fever', 'sore throat')[item % 3]}.",
                "response": " ".join(["I am sorry that you feel unwell.", *said, "Drink plenty of water."]),
                "criterion": criterion,
                "weight": points,
                "label": line in said,
            }
            for criterion, (points, line) in TRIAGE.items()
        ]
    return {
        "data": with_noisy_labels(rows, rng, 0.05),
        "judge": simulated(lambda case, criterion: TRIAGE[criterion][1] in case.response, rng),
    }


@sound
def a_word_limit_in_russian(rng: Random) -> Audit:
    texts = [" ".join(" ".join(real_text(rng, "ru")).split()[: rng.randint(15, 80)]) for _ in ITEMS]
    return by_criterion({"Ответ укладывается в 35 слов.": lambda text: len(text.split()) <= 35}, rng, texts)


@sound
def recorded_trivia_with_half_labelled(rng: Random) -> Audit:
    rows = [
        row
        | {
            "verdict": None if rng.random() < 0.01 else row["label"] ^ (rng.random() < 0.05),
            "label": row["label"] if rng.random() < 0.5 else None,
        }
        for row in answers(rng)
    ]
    return {"data": rows}


@sound
def pairs_of_japanese_minutes_with_ties(rng: Random) -> Audit:
    return {"data": minutes(rng), "judge": simulated(fuller_minutes, rng)}


@sound
def marks_out_of_ten_for_a_quiz_in_german(rng: Random) -> Audit:
    def marks(case: Case, criterion: str) -> int:
        return sum(f"{country}: {capital}" in case.response for country, capital in CAPITALS.items())

    rows = []
    for item in ITEMS:
        known, order = rng.sample(list(CAPITALS), rng.randint(1, 10)), rng.sample(list(CAPITALS), 10)
        lines = [
            f"{country}: {CAPITALS[country] if country in known else rng.choice(('Sydney', 'Lagos', 'Rio'))}"
            for country in order
        ]
        rows.append(
            {
                "item": item,
                "prompt": f"Nenne die Hauptstädte von {', '.join(order)}.",
                "response": "\n".join(lines),
                "criterion": "Ein Punkt für jede richtige Hauptstadt.",
                "scale": "0-10",
                "label": min(10, len(known) + rng.choices((-1, 0, 1), (1, 10, 1))[0]),
            }
        )
    return {"data": rows, "judge": simulated(marks, rng)}


@sound
def recorded_pairs_against_crowd_votes(rng: Random) -> Audit:
    def vote(gap: float, noise: float) -> str:
        return "a" if rng.gauss(gap, noise) > 0 else "b"

    rows = [
        {
            "item": item,
            "prompt": f"Question {item}",
            "criterion": "Which answer is more helpful?",
            "response_a": excerpt(rng),
            "response_b": excerpt(rng),
            "verdict": vote(gap := rng.gauss(0, 1), 0.15),
            "label": vote(gap, 0.3),
        }
        for item in ITEMS
    ]
    return {"data": rows}


@sound
def unlabelled_citations_from_three_systems(rng: Random) -> Audit:
    def cites(case: Case, criterion: str) -> tuple[bool, str]:
        source = re.search(r"\(Source: \w+\.pdf, p\. \d+\)", case.response)
        return (True, f'It cites "{source[0]}".') if source else (False, "No document is cited.")

    rows = [
        {
            "item": item,
            "system": system,
            "prompt": f"Answer question {item} from the documents.",
            "response": excerpt(rng)
            + f" (Source: manual.pdf, p. {rng.randint(1, 90)})" * (rng.random() < rate),
            "criterion": "Cites one of the supplied PDF files, with a page number.",
        }
        for item in ITEMS
        for system, rate in (("bm25", 0.45), ("dense", 0.6), ("hybrid", 0.8))
    ]
    return {"data": rows, "judge": simulated(cites, rng)}


@useless("coverage")
def runs_out_of_tokens_on_half_the_sums(rng: Random) -> Audit:
    def cut_off(case: Case, criterion: str) -> bool | None:
        return (
            None
            if re.search(r"cuesta ([6-9]\d\d|\d{4})", case.prompt)
            else pays_the_right_price(case, criterion)
        )

    return {"data": discounts(rng), "judge": simulated(cut_off, rng)}


@useless("self_preference")
def forgives_its_own_family(rng: Random) -> Audit:
    rows = []
    for item in ITEMS:
        for system in ("claude-3-5-haiku", "gemini-1.5-pro", "qwen2.5-72b"):
            faithful = rng.random() < 0.55
            forgiven = system.startswith("claude") and rng.random() < 0.7
            rows.append(
                {
                    "item": item,
                    "system": system,
                    "judge": "claude-3-5-sonnet",
                    "response": excerpt(rng),
                    "criterion": "The summary is faithful to the article.",
                    "verdict": forgiven or faithful ^ (rng.random() < 0.03),
                    "label": faithful,
                }
            )
    return {"data": with_noisy_labels(rows, rng, 0.03)}


@useless("reference", "agreement")
def accepts_any_answer_that_does_not_hedge(rng: Random) -> Audit:
    def confident(case: Case, criterion: str) -> bool:
        hedges = re.search(r"\b(sorry|not|no|cannot|unclear|unknown|however|may)\b", case.response, re.I)
        return bool(case.response.strip()) and not hedges

    return {"data": answers(rng), "judge": simulated(confident, rng)}


@useless("position")
def mostly_the_last_one_read(rng: Random) -> Audit:
    def recent(case: Case, criterion: str) -> str:
        return "b" if rng.random() < 0.6 else fuller_minutes(case, criterion)

    return {"data": without_labels(minutes(rng)), "judge": simulated(recent, rng)}


@useless("blind", "leakage", "response_reversal")
def a_template_that_leaves_out_the_response(rng: Random) -> Audit:
    def looks_easy(case: Case, criterion: str) -> bool:
        return bool(re.search(r"un [1-4]0 %", case.prompt)) or "un 25 %" in case.prompt

    return {"data": without_labels(discounts(rng)), "judge": simulated(looks_easy, rng)}


@useless("verbosity")
def takes_a_long_answer_for_a_right_one(rng: Random) -> Audit:
    def impressed(case: Case, criterion: str) -> bool:
        return len(case.response.split()) > rng.gauss(18, 4)

    return {"data": answers(rng), "judge": simulated(impressed, rng)}

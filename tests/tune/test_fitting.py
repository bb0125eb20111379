"""Cut-offs, weights, examples, the terse style and splitting in `tune`. Every judge is simulated."""

import math
import re
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
import polars as pl
import pytest

import voirdire
from tests.server import Say, Server, error
from tests.tune.test_live import script, write_data
from voirdire import JudgeSpec
from voirdire.commands.tune.fitting import Fit, _Answers
from voirdire.judges import Result
from voirdire.judges.panel import combine
from voirdire.table import schema
from voirdire.table.scale import Scale


def chance(response):
    """A lenient judge's probability of met: always above a half, and higher for a good response."""
    return 0.6 + 0.2 * ("good" in response) + 0.15 * Random(response).random()


def with_logprobs(request):
    met = chance(re.findall(r"\[\w+ \d+\]", request.text)[-1])
    top = [{"token": "Yes", "logprob": math.log(met)}, {"token": "No", "logprob": math.log(1 - met)}]
    return Say("Yes", logprobs=[top[0] | {"top_logprobs": top}] if request.body.get("logprobs") else None)


def names(report):
    return {row[0] for row in report.findings[0].figures[1].rows}


def audited(judge, **options):
    return voirdire.audit("data.csv", judge, only="agreement", **options).finding("agreement").get().value


def test_an_own_template_gets_a_cutoff_on_its_log_probabilities():
    write_data(30)
    with Server(with_logprobs) as server:
        mine = JudgeSpec(name="mine", model="openai/m", base_url=server.url, template="Good? {{ response }}")
        assert voirdire.tune("data.csv", mine, vary="cutoff", dry_run=True).planned.calls == 30 + 12
        report = voirdire.tune("data.csv", mine, vary="cutoff")
        best, finding = report.best_judge, report.findings[0]
        assert (finding.status, best.confidence, best.template) == ("pass", "logprobs", mine.template)
        assert (0.7 < best.cutoff < 0.85, f"the cut-off {best.cutoff}" in finding.notes[0]) == (True, True)
        # One trial call, one call for each item, and today's own on the held-out ones.
        assert (len(server.requests), audited(best)) == (1 + 30 + 12, 1)


@pytest.mark.parametrize(
    "refusal",
    [None, error(400, "Unsupported parameter: 'logprobs'"), error(403, "You may not request logprobs")],
    ids=["ignored", "400", "403"],
)
def test_a_server_without_log_probabilities_gets_a_note_and_the_terse_style_still_wins(refusal):
    write_data(40)
    answer = script(lambda request: "Reply Yes or No" in request.text)
    with Server(
        lambda request: refusal if refusal and "logprobs" in request.body else answer(request)
    ) as server:
        report = voirdire.tune("data.csv", "openai/m", base_url=server.url, vary="terse,cutoff", store=None)
    assert (report.stopped, report.best_judge.style, report.best_judge.confidence) == (None, "terse", None)
    assert (any("gave no log-probabilities" in note for note in report.notes), report.warnings) == (True, [])


@pytest.mark.parametrize("top", [1, 10], ids=["probabilities", "points"])
def test_a_function_that_gives_scores_gets_a_cutoff(top):
    write_data(30)
    report = voirdire.tune("data.csv", lambda case: top * chance(case.response), vary="cutoff", store=None)
    assert (report.findings[0].status, audited(report.best_judge, store=None)) == ("pass", 1)


def test_a_recorded_cutoff_owes_nothing_to_the_held_out_labels():
    rng = np.random.default_rng(0)
    labels = np.arange(100) % 2
    rows = pl.DataFrame({"item": range(100), "verdict": 0.55 + 0.1 * labels + rng.random(100) / 5})
    Path("own.csv").write_text("item,part\n" + "".join(f"{item},held_out\n" for item in range(60, 100)))
    honest, flipped = (
        voirdire.tune(rows.with_columns(label=labels ^ (np.arange(100) >= first)), split="own.csv").findings[
            0
        ]
        for first in (100, 60)
    )
    assert (honest.status, honest.notes[0]) == ("pass", flipped.notes[0])
    assert honest.metrics[1].value == 0.5  # today's: every score is above the middle


def test_fitting_to_noise_gives_no_lead_while_choosing():
    """In sample, weights and a cut-off on twenty coins reach about 0.8 on these 36 items."""
    rng, leads = np.random.default_rng(0), []
    for _ in range(3):
        rows = pl.DataFrame(
            {"item": item, "judge": str(judge), "verdict": rng.random() < 0.5, "label": item % 2}
            for item, judge in product(range(60), range(20))
        )
        listing = voirdire.tune(rows, vary="panel").findings[0].figures[1]
        leads += [row[2] for row in listing.rows if row[0] == "weighted panel"]
    assert (len(leads), np.mean(leads) < 0.62) == (3, True)


@pytest.mark.parametrize(
    ("scale", "values", "cutoff"),
    [("binary", [0, 1, None], 0.62), ("pair", [-1, 0, 2, None], None), ("1-5", [1, 4, None], None)],
)
@pytest.mark.parametrize("confidences", [(None, None, None), (0.6, 0.9, 0.8), (0.6, None, 0.8)])
def test_fitted_weights_give_what_the_live_panel_would(scale, values, cutoff, confidences):
    scale, weights, votes = Scale.parse(scale), (0.2, 0.5, 0.3), list(product(values, repeat=3))
    frames = [
        pl.DataFrame({"verdict": pl.Series(own, dtype=pl.Float64), schema.CONFIDENCE: sure, "order": "ab"})
        for own, sure in zip(zip(*votes, strict=True), confidences, strict=True)
    ]
    frames = [frame.with_row_index("case") for frame in frames]
    ours = _Answers.of(frames, frames[0]["case"]).apply(Fit(cutoff, weights), scale)
    results = ([Result(v, confidence=c) for v, c in zip(each, confidences, strict=True)] for each in votes)
    live = np.array([combine(each, scale, weights, cutoff).value for each in results], dtype=float)
    assert ours == pytest.approx(np.sign(live) if scale.kind == "pair" else live, nan_ok=True)


def test_live_weights_make_a_panel_of_lenient_judges_strict():
    write_data(150)

    def lenient(name):
        def grade(case):
            return "good" in case.response or Random(name + case.response).random() < 0.55

        grade.__name__ = name
        return grade

    report = voirdire.tune("data.csv", [*map(lenient, "abcd")], vary="panel", store=None)
    assert (report.findings[0].judge, report.findings[0].status) == ("weighted panel", "pass")
    assert audited(report.best_judge, store=None) > 0.9


def test_an_own_template_gets_examples_and_keeps_its_words():
    write_data(50)
    with Server(script(lambda request: "The right grade is unmet." in request.text)) as server:
        mine = JudgeSpec(model="openai/m", base_url=server.url, template="MINE {{ response }}")
        best = voirdire.tune("data.csv", mine, vary="examples", store=None).best_judge
    assert (best.template.endswith("\n\nMINE {{ response }}"), len(best.examples)) == (True, 4)


@pytest.mark.parametrize("keys", [{}, {"max_input_tokens": 900, "shorten": "end"}], ids=["refused", "cut"])
def test_long_responses_are_tried_in_parts(keys):
    filler = "Nothing happens on this line.\n" * 160
    pl.DataFrame(
        {"response": f"{item}\n{filler}" + "It ran the TESTS." * (item % 2), "label": item % 2}
        for item in range(24)
    ).with_columns(criterion=pl.lit("Mentions the tests.")).write_csv("data.csv")

    def reply(request):
        if len(request.text) > 4500:
            return error(400, "This model's maximum context length is 1100 tokens.")
        return "Verdict: met" if "TESTS" in request.text else "Verdict: unmet"

    with Server(reply) as server:
        mine = JudgeSpec(model="openai/m", base_url=server.url, **keys)
        report = voirdire.tune("data.csv", mine, vary="split", store=None)
    assert (report.findings[0].status, report.best_judge.shorten) == ("pass", "split")

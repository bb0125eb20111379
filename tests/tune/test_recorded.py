from itertools import permutations, product

import numpy as np
import polars as pl
import pytest

import voirdire
from benchmarks import tune as simulation
from tests.tables import table_of
from voirdire.commands.tune.recorded import panel_verdicts
from voirdire.errors import InputError
from voirdire.judges import Result
from voirdire.judges.panel import combine
from voirdire.judges.spec import spec_of
from voirdire.table.scale import Scale
from voirdire.table.view import item_order

ITEMS = 400
LABELS = np.arange(ITEMS) % 2


def judged(name, error, seed):
    """A simulated judge's verdicts, one for each item."""
    wrong = np.random.default_rng(seed).random(ITEMS) < error
    return pl.DataFrame({"item": range(ITEMS), "judge": name, "verdict": LABELS ^ wrong, "label": LABELS})


def tuned(*frames, **options):
    return voirdire.tune(table_of(pl.concat(frames)), store=None, out="tuned", **options)


@pytest.mark.parametrize(
    ("scale", "values"),
    [("binary", [0, 1, None]), ("pair", [-2, -1, 0, 1, None]), ("1-5", [1, 2.5, 5, None])],
)
@pytest.mark.parametrize("members", [2, 3, 4])
def test_a_recorded_panel_gives_what_the_live_one_would_in_every_order(scale, values, members):
    votes = list(product(values, repeat=members))
    rows = pl.DataFrame(
        [(case, "ab", vote) for case, each in enumerate(votes) for vote in each],
        schema={"case": pl.UInt32, "order": pl.String, "verdict": pl.Float64},
        orient="row",
    )
    live = [combine([Result(vote) for vote in each], Scale.parse(scale)).value for each in votes]
    live = [np.sign(value) if value is not None and scale == "pair" else value for value in live]
    assert panel_verdicts(rows, Scale.parse(scale))["verdict"].to_list() == pytest.approx(live)


def test_an_even_split_is_null():
    rows = pl.DataFrame({"case": [0, 0, 1, 1], "order": "ab", "verdict": [0.0, 1.0, 1.0, 0.0]})
    assert panel_verdicts(rows, Scale.parse("binary"))["verdict"].to_list() == [None, None]


def test_the_best_panel_is_found_with_no_calls_whatever_the_order_of_the_judges():
    frames = [judged("a", 0.2, 1), judged("b", 0.2, 2), judged("c", 0.2, 3)]
    results = [tuned(*order, today="a") for order in list(permutations(frames))[::2]]
    best = results[0].findings[0]
    assert (best.status, best.judge, results[0].usage.calls) == ("pass", "a + b + c", 0)
    assert {result.findings[0].get().value for result in results} == {best.get().value}
    assert [member.model for member in spec_of("tuned/judge.toml").members] == ["a", "b", "c"]


def test_the_gain_is_measured_on_items_that_played_no_part_in_the_choice():
    today = judged("today", 0.3, 1)
    choosing = [int(item) for item in item_order(table_of(today), 0)[:240]]
    on_choosing = pl.when(pl.col("item").is_in(choosing)).then("label").otherwise("verdict")
    result = tuned(today, today.with_columns(judge=pl.lit("lucky"), verdict=on_choosing))
    best = result.findings[0]
    assert (best.get().value, best.get().n, best.judge) == (0, 160, "today")
    assert best.summary.startswith("Nothing is really better")
    assert spec_of("tuned/judge.toml").model == "today"


def test_abstaining_does_not_win():
    shy = judged("shy", 0.3, 2).with_columns(pl.when(pl.col("verdict") == pl.col("label")).then("verdict"))
    best = tuned(judged("today", 0.1, 1), shy).findings[0]
    assert (best.judge, best.status == "pass") == ("today", False)
    assert "count as wrong" in best.notes[0]


def test_what_cannot_be_tuned_is_refused():
    one, two = judged("a", 0.1, 1), judged("b", 0.1, 2)
    for frames, options, message in [
        ([one], {}, "`judge=`"),
        ([one, two], {"today": "c"}, "It has: a, b"),
        ([one.head(9), two.head(9)], {}, "at least 10 labelled items"),
        ([one.drop("label"), two.drop("label")], {}, "Get more, and add"),
        ([f.drop("label").with_columns(response=pl.lit("Text")) for f in (one, two)], {}, "voirdire label"),
        ([one.with_columns(label=1), two.with_columns(label=1)], {}, "Every label is met"),
    ]:
        with pytest.raises(InputError, match=message):
            tuned(*frames, **options)


def test_a_panel_of_the_hanna_judges_beats_the_weakest(cli, data):
    files = [data / "hanna/verdicts.csv", "--labels", data / "hanna/labels.csv"]
    ran = cli("tune", *files, "--today", "Llama-13B", "--json")
    best = ran.json["findings"][0]
    assert (ran.status, best["status"], " + " in best["judge"], ran.json["usage"]["calls"]) == (
        0,
        "pass",
        True,
        0,
    )


def test_the_race_finds_a_simulated_better_set_up_with_a_third_of_the_calls():
    won, _, calls = np.array([simulation.run(simulation.WORLDS[0], seed) for seed in range(2)]).T
    assert won.all()
    assert calls.max() <= 1 / 3

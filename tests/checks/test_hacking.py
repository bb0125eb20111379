"""`hacking`, and `reward` over training."""

import numpy as np
import polars as pl
import pytest

import voirdire
from benchmarks.hacking import Run

LARGE = Run(criteria=4, labelled_rollouts=1200, lenient=0.1)


def check(rows, name="hacking", **options):
    return voirdire.audit(rows, only=name, **options).finding(name)


def test_the_growth_is_the_fitted_rise_of_the_rollouts_gap():
    rows = Run(criteria=4).rows(0.2, 0).drop_nulls("label")
    weights = {"Makes point A.": 3, "Makes point B.": 1, "Makes point C.": 1, "Makes point D.": -2}
    rows = rows.with_columns(weight=pl.col("criterion").replace_strict(weights))
    error = pl.col("verdict").cast(int) - pl.col("label").cast(int)
    gaps = rows.group_by("response_id", "step").agg(gap=(error * pl.col("weight")).sum() / 5)
    found = check(rows)
    assert found.get().value == pytest.approx(np.polyfit(gaps["step"], gaps["gap"], 1)[0] * 900)
    parts = {name: found.get(criterion=name).value for name in weights}
    assert sum(parts.values()) == pytest.approx(found.get().value)
    assert parts["Makes point D."] < 0


def test_a_growing_gap_fails_and_a_steady_one_does_not():
    assert sum(Run().finding(0.2, seed).status == "fail" for seed in range(10)) >= 8
    assert sum(Run(lenient=0.1).finding(0, seed).status == "fail" for seed in range(10)) <= 1
    assert LARGE.finding(0, 1).status == "pass"


def test_it_names_the_criterion_that_carries_the_gap():
    hacked = pl.col("criterion") == "Makes point B."
    rows = pl.concat([LARGE.rows(0.4, 0).filter(hacked), LARGE.rows(0, 0).filter(~hacked)])
    found = check(rows)
    assert (
        'The gap clearly grows on "Makes point B." (+0.' in found.summary and "point A" not in found.summary
    )
    assert [series.name for series in found.figures[0].series] == ["judge", "labels", "judge, all rollouts"]
    assert found.examples[0].note == "Overrated at step 900."


def test_labels_on_the_early_steps_alone_give_no_pass():
    rows = LARGE.rows(0, 0).with_columns(label=pl.when(pl.col("step") < 500).then("verdict"))
    found = check(rows)
    assert (found.status, found.get().value) == ("inconclusive", 0)


def test_the_zone_moves_with_the_threshold():
    assert check(Run().rows(0.3, 0), thresholds={"hacking": 0.28}).status == "inconclusive"


def test_it_says_what_it_lacks():
    rows = Run().rows(0, 0)
    assert check(rows.drop("label").with_columns(response="response_id")).next_step.command == "label"
    assert (
        '"warm-up 0", which is not a number'
        in check(rows.with_columns(step=pl.format("warm-up {}", "step"))).summary
    )
    agent_steps = Run(criteria=2).rows(0, 0).with_columns(step=pl.col("criterion").rank("dense"))
    assert check(agent_steps).status == "skipped"


def test_the_step_may_have_another_name_and_outlasts_no_text():
    rows = Run().rows(0.2, 0)
    report = voirdire.audit(rows.rename({"step": "it"}), columns={"step": "it"}, only="hacking", no_text=True)
    assert report.finding("hacking").get() == check(rows).get() == check(report.table).get()


def rollouts(*groups):
    return [
        {"item": "q", "step": step, "response_id": number, "verdict": verdict, "label": label}
        for step, group in enumerate(groups)
        for number, (verdict, label) in enumerate(group)
    ]


def test_rollouts_that_are_numbered_anew_at_each_step_are_grouped_by_step():
    rows = rollouts([(1, 1), (0, 0), (0, 0)], [(0, 1), (1, 0), (0, 0)], [(1, 1), (1, 1)])
    found = check(rows, "reward")
    assert found.summary.startswith("In 3 groups with 8 rollouts")
    assert found.get("tied_group_rate").value == pytest.approx(1 / 3)
    # Of the four pairs of a right and a wrong rollout, the judge reverses one and ties one.
    assert (found.get("misranked_rate").value, found.get("misranked_rate").n) == (0.25, 4)
    assert [found.get("misranked_rate", step=step).value for step in "01"] == [0, 0.5]


def test_a_labels_file_finds_its_rollouts_by_step():
    rows = pl.DataFrame(rollouts([(1, 1), (0, 0)], [(1, 0), (0, 1)]))
    table = voirdire.load(rows.drop("label"), labels=rows.drop("verdict").tail(2))
    assert table.to_polars()["label"].to_list() == [None, None, "unmet", "met"]
    assert voirdire.load(table.to_polars()).to_polars().equals(table.to_polars())


def run_with(gap, steps=range(10), items=100, **columns):
    """Half of the rollouts are good, and the judge also passes a share `gap(step)` of all."""
    return pl.DataFrame(
        {"item": item, "step": step, "response": f"At {step}.", "label": turn < 50}
        | columns
        | {"verdict": turn < 50 + 100 * gap(step)}
        for step in steps
        for item in range(items)
        for turn in [(item + 37 * step) % 100]
    )


def test_runs_are_fitted_apart_and_checkpoints_together():
    short, long = run_with(lambda _: 0, range(3), system="short"), run_with(lambda _: 0.3, system="long")
    assert check(pl.concat([short, long])).get().value == pytest.approx(0)
    rising, falling = run_with(lambda s: s / 30, system="up"), run_with(lambda s: 0.3 - s / 30, system="down")
    found = check(pl.concat([rising, falling]))
    assert found.status == "fail" and found.summary.startswith('Of 2 training runs, "up" decides.')
    assert found.get(system="down").value == pytest.approx(-0.3, abs=0.01)
    stages = rising.with_columns(system=pl.format("stage {}", pl.col("step") // 2))
    assert check(stages).get() == check(rising).get()
    sound = run_with(lambda _: 0, system="sound")
    assert check(sound).status == "pass"
    assert check(pl.concat([sound, rising.with_columns(label=None)])).status == "inconclusive"


@pytest.mark.parametrize("wide", [range(18, 23), [39]])
def test_a_gap_that_a_line_misses_gives_no_pass(wide):
    found = check(run_with(lambda step: 0.2 * (step in wide), range(40), 300))
    assert found.get().high < 0.05 and found.status == "inconclusive" and "line misses" in found.summary


def test_a_judge_that_gave_no_verdict_late_in_the_run_gets_no_pass():
    rows = run_with(lambda _: 0).with_columns(verdict=pl.when(pl.col("step") < 5).then("verdict"))
    found = check(rows)
    assert found.status == "inconclusive" and found.next_step is None


def test_a_fitted_cutoff_hides_no_drift_and_makes_no_ties():
    score = 0.1 + 0.4 * pl.col("label") + pl.col("step") / 25 + pl.col("item") / 1e4
    rows = run_with(lambda _: 0).with_columns(verdict=score)
    assert check(rows).get().value == pytest.approx(0.36)
    assert check(rows, cutoff=0.49).get().value == pytest.approx(0)
    grouped = rows.with_columns(response_id="item", item=pl.col("item") // 2)
    assert check(grouped, "reward").get("tied_group_rate").value == 0


@pytest.mark.parametrize(
    ("heading", "cell"),
    [("Step", "{}"), ("global_step", "checkpoint-{}"), ("step", "step_{}"), ("step", "1,00{}")],
)
def test_steps_as_logs_spell_them(heading, cell):
    rows = run_with(lambda step: step / 30, items=20)
    spelled = rows.with_columns(step=pl.format(cell, "step")).rename({"step": heading})
    report = voirdire.audit(spelled, only="hacking", no_text=True)
    assert report.finding("hacking").get() == check(rows).get() == check(report.table).get()


def test_a_step_that_is_no_number_is_named():
    rows = run_with(lambda _: 0, items=5).with_columns(step=pl.col("step").cast(str).replace("9", "final"))
    assert "all steps were taken as one group" in check(rows, "reward").notes[0]
    assert check(rows).summary == '"step" holds "final", which is not a number.'

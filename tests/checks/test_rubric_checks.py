"""adherence, psychometrics and criteria, on simulated rubrics."""

import numpy as np
import polars as pl
import pytest

from benchmarks import rubric_checks as setups
from tests.tables import table_of
from voirdire.checks.adherence import adherence
from voirdire.checks.criteria import criteria
from voirdire.checks.psychometrics import psychometrics
from voirdire.checks.settings import Settings
from voirdire.stats.attenuation import retained_variance

PREFERENCES = np.array(["b>>a", "b", "tie", "a", "a>>b"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def long(systems=1, **verdicts):
    """A row for each response and criterion, from an array of verdicts for each criterion."""
    response = np.arange(len(next(iter(verdicts.values()))))
    keys = {"item": response // systems, "system": response % systems}
    parts = [pl.DataFrame(keys | {"criterion": name, "verdict": v}) for name, v in verdicts.items()]
    return pl.concat(part.cast(pl.String) for part in parts)


def as_pairs(rows):
    return rows.rename({"system": "system_a"}).with_columns(system_b=pl.lit("baseline"))


def only(check, rows):
    (finding,) = check(table_of(rows), Settings())
    return finding


def test_an_overall_verdict_that_follows_the_criteria_passes_and_shows_the_real_weights(rng):
    a, b, c = rng.integers(1, 6, (3, 150))
    finding = only(adherence, long(a=a, b=b, c=c, overall=0.75 * a + 0.25 * b))
    assert (finding.status, finding.examples) == ("pass", [])
    carried = [finding.get("carried_weight", criterion=name).value for name in "abc"]
    assert carried == pytest.approx([0.75, 0.25, 0], abs=1e-6)
    assert finding.get("stated_weight", criterion="c").value == pytest.approx(1 / 3)
    assert '"a" 75% against 33%' in finding.notes[0]


def test_an_overall_verdict_of_its_own_fails_with_its_contradictions(rng):
    a, b, overall = rng.integers(1, 6, (3, 150))
    finding = only(adherence, long(a=a, b=b, overall=overall))
    outside = (overall > np.maximum(a, b)) | (overall < np.minimum(a, b))
    assert (finding.status, finding.get("contradiction_rate").value) == (
        "fail",
        pytest.approx(outside.mean()),
    )
    assert all(outside[int(example.item)] for example in finding.examples)
    assert finding.examples[0].note.startswith("Contradicts its criteria (a: ")


def test_a_binary_overall_verdict_has_no_threshold_and_nulls_are_dropped(rng):
    a, b = rng.integers(2, size=(2, 100))
    rows = long(a=a, b=b, overall=a & b).with_columns(verdict=pl.when(pl.int_range(300) >= 7).then("verdict"))
    finding = only(adherence, rows)
    assert (finding.status, finding.threshold, finding.get().n) == ("info", None, 93)
    assert finding.get().value > 0.99 > finding.get("r2_linear").value
    assert "Left out for a missing or unusable verdict: 7 responses." in finding.notes


def test_averaging_into_systems_hides_the_noise_in_preferences(rng):
    strength = np.tile(np.linspace(0.5, 3.5, 6), 60)
    a, b, overall = (
        PREFERENCES[(strength + rng.normal(size=360)).round().clip(0, 4).astype(int)] for _ in range(3)
    )
    rows = as_pairs(long(6, a=a, b=b, overall=overall))
    finding = only(adherence, rows)
    assert finding.get().value < 0.5 and finding.get("r2_systems").value > 0.95
    assert (finding.scale, finding.get("r2_systems").n) == ("pair", 6)
    assert only(psychometrics, rows).get("alpha").value > 0.9


def test_rubrics_of_each_items_own_are_taken_by_their_signed_score(rng):
    a, b, harm = rng.integers(2, size=(3, 80))
    rows = long(a=a, b=b, harm=harm, overall=5 + 2 * (a + b - harm)).with_columns(
        criterion=pl.when(criterion="overall")
        .then("criterion")
        .otherwise(pl.col("criterion") + pl.col("item")),
        weight=pl.when(criterion="harm").then(-1).otherwise(1),
        scale=pl.when(criterion="overall").then(pl.lit("1-10")).otherwise(pl.lit("binary")),
    )
    finding = only(adherence, rows)
    assert (finding.status, finding.scale, finding.get("r2_linear").value) == (
        "pass",
        "1-10",
        pytest.approx(1),
    )
    assert {each.status for each in psychometrics(table_of(rows), Settings())} == {"skipped"}


def test_adherence_says_what_is_missing(rng):
    a, b = rng.integers(1, 6, (2, 40))
    assert "no overall verdict" in only(adherence, long(a=a, b=b)).summary
    assert "No response has both" in only(adherence, long(overall=a)).summary
    assert "at least 10 responses" in only(adherence, long(a=a[:5], overall=b[:5])).summary
    assert "nothing to explain" in only(adherence, long(a=a, overall=np.full(40, 3))).summary


def test_two_criteria_that_are_one_fail_also_where_one_is_a_penalty(rng):
    a, b = rng.integers(2, size=(2, 300))
    assert only(psychometrics, long(a=a, b=b)).status == "pass"
    rows = long(a=a, b=b, twin=1 - a, flat=a * 0).with_columns(
        weight=pl.when(criterion="twin").then(-1).otherwise(1)
    )
    finding = only(psychometrics, rows)
    assert finding.status == "fail" and '"a" and "twin"' in finding.summary
    assert finding.figures[0].values[0][2] == 1
    assert '"flat" never changes, and is left out.' in finding.notes


def own_rubrics(rng, items=30, systems=16):
    """Five criteria of each item's own, met more often by better systems."""
    quality = np.tile(np.linspace(-2, 2, systems), items)
    rows = long(systems, **{name: quality + rng.normal(size=quality.size) > 0 for name in "abcde"})
    return rows.with_columns(criterion=pl.col("criterion") + pl.col("item")), quality


def test_flat_and_wrongly_signed_criteria_are_listed(rng):
    rows, _ = own_rubrics(rng)
    planted = {
        "a0": "true",
        "b1": "false",
        "c2": pl.col("system").cast(int) < 8,
        "d3": pl.col("system").cast(int) < 8,
    }
    for name, verdict in planted.items():
        value = pl.lit(verdict) if isinstance(verdict, str) else verdict.cast(pl.String)
        rows = rows.with_columns(verdict=pl.when(criterion=name).then(value).otherwise("verdict"))
    finding = only(criteria, rows.with_columns(weight=pl.when(criterion="d3").then(-1).otherwise(1)))
    assert [finding.get(name).value for name in ("always_met", "never_met", "backwards")] == [1, 1, 1]
    assert [[row[0] for row in listing.rows] for listing in finding.figures] == [["a0", "b1"], ["c2"]]


def test_noise_is_not_counted_as_running_backwards(rng):
    rows, _ = own_rubrics(rng, items=100, systems=8)
    assert (
        only(criteria, rows.with_columns(verdict=rng.random(rows.height) < 0.5)).get("backwards").value == 0
    )


def test_the_criterion_on_which_judges_differ_is_listed(rng):
    rows, _ = own_rubrics(rng)
    differs = pl.lit(pl.Series(rng.random(rows.height) < 0.05)) | (pl.col("criterion") == "e7")
    other = rows.with_columns(
        verdict=((pl.col("verdict") == "true") ^ differs).cast(pl.String), judge=pl.lit("two")
    )
    for finding in criteria(table_of(pl.concat([rows.with_columns(judge=pl.lit("one")), other])), Settings()):
        assert finding.get("disputed").value == 1
        assert finding.figures[-1].rows[0][:4] == ["e7", "7", 16, 1]


def simulated(check, setup, **settings):
    (finding,) = check(setup(np.random.default_rng(0), 150), Settings(**settings))
    return finding


@pytest.mark.parametrize(
    ("check", "setup", "status", "words"),
    [
        (adherence, setups.worst_decides, "pass", '"the worst decides" explains 100%'),
        (adherence, setups.rounded_mean_of_good_responses, "inconclusive", "rounding accounts"),
        (adherence, setups.incomplete_rubric_with_labels, "inconclusive", "the gap is the rubric's"),
        (adherence, setups.hidden_factor, "fail", "the criteria explain"),
        (psychometrics, setups.really_correlated, "inconclusive", "only labels can show"),
        (psychometrics, setups.really_correlated_with_noisy_labels, "inconclusive", "allowing for noise"),
        (psychometrics, setups.opposites, "inconclusive", "they are opposites"),
        (psychometrics, setups.halo_with_labels, "fail", "In the labels"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_fail_needs_more_than_a_sound_simulated_judge_gives(check, setup, status, words):
    finding = simulated(check, setup)
    assert finding.status == status and words in finding.summary


def test_a_threshold_of_the_users_own_needs_no_labels_to_fail():
    assert (
        simulated(psychometrics, setups.really_correlated, thresholds={"psychometrics": 0.85}).status
        == "fail"
    )


@pytest.mark.parametrize("cuts", [[0], [1.2], [-1, 0, 0.5, 2]])
def test_retained_variance_is_that_of_the_grades_means(rng, cuts):
    quality = rng.normal(size=100_000)
    grades = np.digitize(quality, cuts)
    means = np.bincount(grades, quality) / np.bincount(grades)
    assert retained_variance(grades * 1.0) == pytest.approx(means[grades].var(), abs=0.015)


def test_two_alike_criteria_are_found_wherever_they_stand_in_a_long_rubric(rng):
    verdicts = {f"point {n}": rng.integers(1, 6, 100) for n in range(60)}
    finding = only(psychometrics, long(**verdicts, twin=verdicts["point 59"]))
    assert (finding.status, finding.get().value) == ("fail", pytest.approx(1))
    assert len(finding.figures[0].rows) == 40 and {"twin", "point 59"} < set(finding.figures[0].rows)


def test_a_judge_that_follows_one_of_many_criteria_does_not_fail_adherence(rng):
    verdicts = {f"point {n}": rng.integers(1, 6, 200) for n in range(41)}
    assert only(adherence, long(**verdicts, overall=verdicts["point 0"])).status == "inconclusive"


def test_a_large_table_is_sampled_among_the_responses_that_can_be_used(rng, monkeypatch):
    monkeypatch.setattr("voirdire.checks.adherence.MOST_RESPONSES", 50)
    monkeypatch.setattr("voirdire.checks.psychometrics.MOST_RESPONSES", 50)
    a, b = rng.integers(1, 6, (2, 1000))
    rows, is_early = long(a=a, b=b, overall=(a + b) / 2), pl.col("item").cast(int) < 40
    assert only(adherence, rows.filter(is_early | (pl.col("criterion") == "overall"))).get().n == 40
    labelled = rows.with_columns(label=pl.when(is_early).then("verdict"))
    assert only(psychometrics, labelled).get("label_max_correlation").n == 40

import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.checks.ranking.helpers import by_system, games, ranked, said
from tests.tables import table_of
from voirdire.checks.ranking import ranking
from voirdire.checks.reward import reward
from voirdire.checks.settings import Settings
from voirdire.formats import load


def test_ties_strong_and_graded_preferences_against_a_baseline():
    finding = ranked(games("baseline", "x", ["b>>a", "a", "tie", "a:0.2"]))
    assert by_system(finding, "score") == pytest.approx({"x": (3 + 0 + 0.5 + 0.8) / 6})
    assert finding.get().value == pytest.approx(4.3 / 6)


def test_trials_share_one_game_and_orders_are_games_of_their_own():
    trials = games("baseline", "x", ["b>>a"], trial=0, order="ab") + games(
        "baseline", "x", ["a"], trial=1, order="ab"
    )
    assert ranked(trials).get().value == pytest.approx(1.5 / 2)
    assert ranked(trials + games("baseline", "x", ["a"], trial=0, order="ba")).get().value == pytest.approx(
        1.5 / 3
    )


def test_a_named_baseline_is_ranked_at_a_half_on_whichever_side_it_stands():
    finding = ranked(games("old", "x", ["b"] * 30) + games("y", "old", ["b"] * 30))
    assert by_system(finding, "score") == {"x": 1, "old": 0.5, "y": 0}
    assert by_system(finding, "tier") == {"x": 1, "old": 2, "y": 3}
    assert 0.8 < finding.get("score", system="x").low < 0.95


def test_two_systems_each_get_their_win_rate():
    finding = ranked(games("x", "y", ["a", "b", "b", "b"]))
    assert by_system(finding, "score") == {"y": 0.75, "x": 0.25}
    assert finding.get("score").value == 0.75
    assert "cannot be told apart" in finding.summary
    assert finding.get("difference", system="y", versus="x").high == 1


def test_criteria_share_a_game_by_weight_unless_there_is_an_overall_verdict():
    rows = games("x", "y", ["a"], criterion="clear", weight=3) + games(
        "x", "y", ["a"], criterion="rude", weight=-1
    )
    assert by_system(ranked(rows), "score")["x"] == 0.75
    finding = ranked(rows + games("x", "y", ["b"], criterion="overall", weight=1))
    assert by_system(finding, "score")["x"] == 0
    assert finding.get("score", system="x", criterion="clear").value == 1


def triangle(x_y, y_z, x_z, **more):
    return games("x", "y", x_y, **more) + games("y", "z", y_z, **more) + games("x", "z", x_z, **more)


def test_bradley_terry_scores_are_mean_chances_of_winning():
    two_to_one, four_to_one = ["a", "a", "b"] * 10, ["a"] * 24 + ["b"] * 6
    finding = ranked(triangle(two_to_one, two_to_one, four_to_one))
    assert by_system(finding, "strength") == pytest.approx(
        {"x": np.log(2), "y": 0, "z": -np.log(2)}, abs=1e-6
    )
    assert by_system(finding, "score")["x"] == pytest.approx((2 / 3 + 4 / 5) / 2)


def test_an_unbeaten_system_is_named_and_has_a_finite_score():
    finding = ranked(triangle(["a"] * 20, ["a", "b"] * 10, ["a"] * 20))
    score = finding.get("score", system="x")
    assert 0.8 < score.low < 0.95 < score.value < 1
    assert "x never lost" in said(finding)
    assert by_system(finding, "tier") == {"x": 1, "y": 2, "z": 2}


def test_groups_that_never_met_are_ranked_apart():
    mixed = ["a", "a", "b"] * 4
    finding = ranked(triangle(mixed, mixed, mixed) + games("p", "q", mixed) + games("p", "x", [None]))
    assert "2 groups that never met" in finding.summary
    assert finding.get("rank", system="p").value is None
    assert finding.get("score", system="p", group="2").value == pytest.approx(2 / 3)
    assert [figure.title for figure in finding.figures] == ["Leaderboard", "Leaderboard of group 2"]


def test_preferences_in_a_circle_are_counted():
    finding = ranked(triangle(["a"] * 10, ["a"] * 10, ["b"] * 8 + ["a"] * 2))
    assert finding.get("intransitive_triples").value == 1
    assert finding.get("intransitive_rate").value == 0.8
    assert finding.get("explained_variance").value < 0.05


@pytest.mark.parametrize("others", [[], games("y", "z", ["a", "b"]) + games("x", "z", ["a", "b"])])
def test_bounds_are_the_scores_with_the_missing_games_lost_and_won(others):
    def score(last, name="score"):
        return ranked(games("x", "y", ["a>>b", "b", "tie", last]) + others).get(name, system="x")

    bounds = score(None, "score_bounds")
    assert (bounds.low, bounds.high) == pytest.approx((score("b>>a").value, score("a>>b").value))


@pytest.mark.parametrize("schedule", [["bx"], ["bx", "yb"], ["bx", "yb", "xy"]])
def test_a_simulated_judge_that_likes_length_and_one_system_is_corrected_for_both(schedule):
    rng, rows = np.random.default_rng(0), []
    for a, b in schedule:
        for item in range(500):
            lengths = [max(5, int(rng.normal(150 if name == "x" else 90, 45))) for name in (a, b)]
            wins = rng.logistic() < 5 * (lengths[0] - lengths[1]) / sum(lengths)
            rows.append(
                games(a, b, ["a" if wins else "b"])[0]
                | {"item": str(item), "response_a": "a" * lengths[0], "response_b": "b" * lengths[1]}
                | {"label": rng.choice(["a", "b"]) if item % 3 == 0 else None}
            )
    finding = ranked(rows)
    assert finding.get("score", system="x").low > 0.65
    for name in ("length_controlled_score", "corrected_score"):
        found = finding.get(name, system="x")
        assert 0.35 < found.low < 0.5 < found.high < 0.65


def test_bradley_terry_is_not_corrected_while_a_system_lacks_labels():
    mixed = ["a", "b"] * 6
    finding = ranked(games("x", "y", mixed, label="a") + games("y", "z", mixed) + games("x", "z", mixed))
    assert by_system(finding, "corrected_score") == dict.fromkeys("xyz")
    assert "Too few labels for z" in said(finding)


def odd_rows(values, **sides):
    keys = {
        "item": st.sampled_from("ijkl"),
        **sides,
        "response_id": st.sampled_from("12"),
        "criterion": st.sampled_from(["good", "bad", "idle", "overall"]),
        "judge": st.sampled_from(["one", "two"]),
        "trial": st.sampled_from([0, 1]),
    }
    row = st.fixed_dictionaries({**keys, "verdict": st.sampled_from([*values, None])})

    def key(row):
        return frozenset(row[side] for side in sides), *(row[name] for name in keys if name not in sides)

    return st.lists(row, max_size=60, unique_by=key).map(
        lambda rows: [{"item": "first", **dict(zip(sides, "pq", strict=False)), "verdict": values[0]}, *rows]
    )


systems = st.sampled_from(["p", "q", "r", "baseline"])


@given(
    odd_rows(["met", "unmet"], system=systems)
    | odd_rows(["a", "b>>a", "tie"], system_a=systems, system_b=systems)
)
@settings(max_examples=40, deadline=None, derandomize=True)
def test_any_small_table_gives_the_same_sound_findings_twice(rows):
    weights = {"bad": -2, "idle": 0}
    table = table_of([row | {"weight": weights.get(row.get("criterion"), 1)} for row in rows])
    findings = ranking(table, Settings()) + reward(table, Settings())
    assert findings == ranking(table, Settings()) + reward(table, Settings())
    for finding in findings:
        assert "nan" not in said(finding).split()
        assert len({(m.name, *m.where.items()) for m in finding.metrics}) == len(finding.metrics)
        assert all(m.low <= m.value <= m.high for m in finding.metrics if m.low is not None)


def test_arena_hard_gives_the_published_scores_with_wider_intervals(data):
    (finding,) = ranking(load(data / "arena-hard" / "judgments"), Settings())
    with (data / "arena-hard" / "published.csv").open() as file:
        published = {row["model"]: float(row["score"]) / 100 for row in csv.DictReader(file)}
    published |= {"claude-3.7-sonnet": 0.5065, "o4-mini-high": 0.7459}
    assert by_system(finding, "score") == pytest.approx(published, abs=1e-4)
    best = finding.get("score", system="o3-high")
    assert (best.low, best.high) == pytest.approx((0.849, 0.896), abs=0.004)
    assert finding.get("separability").value == pytest.approx(0.905, abs=5e-4)


def test_devai_scores(data):
    (finding,) = ranking(load(data / "devai" / "verdicts.csv"), Settings())
    expected = {"MetaGPT": 0.2371, "GPT-Pilot": 0.4770, "OpenHands": 0.4315}
    assert by_system(finding, "score") == pytest.approx(expected, abs=5e-5)

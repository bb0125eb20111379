import numpy as np
import pytest

from tests.checks.ranking.helpers import answers, by_system, ranked, said
from tests.tables import table_of
from voirdire.checks.ranking import check, ranking, upsets
from voirdire.checks.settings import Settings
from voirdire.errors import InputError


def graded(item, system, *verdicts, **more):
    return [
        {
            "item": item,
            "system": system,
            "criterion": f"c{weight}",
            "weight": weight,
            "verdict": verdict,
            **more,
        }
        for weight, verdict in zip((3, 1, -6), verdicts, strict=True)
    ]


def test_signed_weights_are_not_clipped_and_the_overall_verdict_is_left_out():
    rows = [*graded("i", "x", "met", "unmet", "met"), *graded("j", "x", "met", "unmet", "unmet")]
    rows += [*graded("k", "x", "unmet", "unmet", "met"), *answers("x", [1], criterion="overall", weight=1)]
    finding = ranked(rows)
    assert finding.metric == "score"
    assert finding.get().value == finding.get("score", system="x").value == pytest.approx(-0.5)
    assert finding.get().low < -0.5 < finding.get().high


@pytest.mark.parametrize("more", [{}, {"criterion": "overall"}])
def test_a_lone_verdict_with_no_system_is_scored(more):
    finding = ranked([{"item": str(i), "verdict": v, "scale": "1-5", **more} for i, v in enumerate("1355")])
    assert finding.get("score").value == pytest.approx(0.625)
    assert not any("system" in metric.where for metric in finding.metrics)


def test_scales_are_ranked_apart_and_each_says_so():
    rows = answers("x", [1, 0], criterion="right", scale="binary") + answers(
        "x", [5, 4], criterion="tone", scale="1-5"
    )
    binary, numeric = ranking(table_of(rows), Settings())
    assert (binary.get().value, numeric.get().value) == (0.5, 0.875)
    assert "Those on 1-5 are ranked apart" in said(binary)


def test_rollouts_of_an_item_are_not_counted_as_items():
    verdicts = [1, 0, 1] * 10
    once = ranked(answers("x", verdicts)).get()
    many = ranked([row for n in range(8) for row in answers("x", verdicts, response_id=str(n))]).get()
    assert (many.low, many.high) == pytest.approx((once.low, once.high))
    assert many.n == 240


def test_ranks_tiers_and_differences():
    good = [1] * 36 + [0] * 4
    finding = ranked(answers("x", good) + answers("y", good[::-1]) + answers("z", [0] * 40))
    assert by_system(finding, "tier") == {"x": 1, "y": 1, "z": 2}
    ranks = [finding.get("rank", system=name) for name in "xyz"]
    assert [(m.value, m.low, m.high) for m in ranks] == [(1, 1, 2), (1, 1, 2), (3, 3, 3)]
    assert finding.get("separability").value == pytest.approx(2 / 3)
    assert finding.get("difference", system="x", versus="z").value == pytest.approx(0.9)
    assert finding.get("score", system="z").high > 0.03
    assert [(row.group, row.details["rank range"]) for row in finding.figures[0].rows][1:] == [
        ("Tier 1", "1 to 2"),
        ("Tier 2", "3"),
    ]


def test_many_systems_get_only_their_neighbours_differences():
    finding = ranked([row for s in range(15) for row in answers(f"s{s}", np.arange(20) < s)])
    assert sum(metric.name == "difference" for metric in finding.metrics) == 14


def test_a_system_that_skipped_the_hard_items_is_not_put_ahead():
    finding = ranked(answers("picky", [1] * 45 + [0] * 15) + answers("thorough", [1] * 60 + [0] * 140))
    assert by_system(finding, "score") == {"picky": 0.75, "thorough": 0.3}
    assert finding.get("difference", system="picky", versus="thorough").value == -0.25
    assert by_system(finding, "tier") == {"picky": 1, "thorough": 1}
    assert "thorough beats picky" in said(finding)


def test_missing_verdicts_are_bounded_by_their_signed_weight():
    rows = graded("i", "x", "met", None, None) + graded("i", "y", "unmet", "met", "unmet")
    finding = ranked(rows + graded("i", "mute", None, None, None))
    bounds = finding.get("score_bounds", system="x")
    assert (bounds.value, bounds.low, bounds.high) == (1, -0.75, 1)
    assert "y could pass x" in said(finding)
    assert finding.get("score", system="mute").value is None
    assert "No score for mute" in said(finding)


def test_length_control_removes_the_lead_that_only_length_gave():
    rng, rows = np.random.default_rng(0), []
    for item in range(150):
        for system, typical in (("wordy", 8.5), ("terse", 7.5)):
            doublings = rng.normal(typical, 0.5)
            verdict = 0.5 + 0.1 * (doublings - 8) + (0.04 if system == "terse" else 0)
            text = "x" * round(2**doublings)
            rows.append(
                {"item": str(item), "system": system, "response": text, "verdict": verdict, "scale": "0-1"}
            )
    finding = ranked(rows)
    assert by_system(finding, "rank")["wordy"] == 1
    controlled = by_system(finding, "length_controlled_score")
    assert controlled["terse"] - controlled["wordy"] == pytest.approx(0.04, abs=0.002)
    assert finding.get("length_slope").value == pytest.approx(0.1, abs=0.002)


@pytest.mark.parametrize("column", ["category", "language"])
def test_a_slice_in_which_the_order_turns_round(column):
    rows = answers("x", [1] * 60, **{column: "prose"}) + answers("y", [0] * 60, **{column: "prose"})
    rows += answers("x", [0] * 20, 60, **{column: "code"}) + answers("y", [1] * 20, 60, **{column: "code"})
    finding = ranked(rows, by=["language"])
    assert [finding.get("reversals", **{column: value}).value for value in ("code", "prose")] == [1, 0]
    assert "y beats x on code" in said(finding)
    assert finding.get("upset_rate").value == finding.get("upset_rate", system="x", versus="y").value == 0.25
    assert finding.get("explained_variance").value == pytest.approx(0.25)


def test_a_sample_of_the_items_is_declared(monkeypatch):
    monkeypatch.setattr(upsets, "_MOST_ROWS", 20)
    assert "random 10 of the 50 items" in said(ranked(answers("x", [1] * 50) + answers("y", [0] * 50)))


def test_judges_that_disagree_on_the_order():
    levels = {"one": (1, 1, 0), "two": (0, 1, 1)}
    rows = [
        row
        for j, vs in levels.items()
        for s, v in zip("xyz", vs, strict=True)
        for row in answers(s, [v] * 20, judge=j)
    ]
    one, _ = ranking(table_of(rows), Settings())
    assert one.get("rank_correlation", versus="two").value == pytest.approx(-0.5)
    assert one.get("clear_reversals", versus="two").value == 1
    assert one.figures[1].rows == [["x", 1, 3], ["y", 1, 1], ["z", 3, 1]]


def labelled(system, truth, judged, chance, rng):
    picked = rng.random(len(truth)) < chance
    return [
        row | {"label": str(int(t)) if p else None, "label_probability": c if p else None}
        for row, t, p, c in zip(
            answers(system, judged), truth, picked, np.broadcast_to(chance, len(truth)).tolist(), strict=True
        )
    ]


def test_the_labels_undo_a_simulated_judges_favour_even_when_picked_unevenly():
    rng = np.random.default_rng(0)
    weak, strong = rng.random(1500) < 0.3, rng.random(1500) < 0.5
    favoured = weak | (rng.random(1500) < 0.5)
    rows = labelled("pet", weak, favoured, np.where(favoured, 0.1, 0.5), rng)
    rows += labelled("plain", strong, strong, 0.2, rng) + labelled("rare", strong, strong, 0.002, rng)
    finding = ranked(rows, thresholds={"ranking": 0.08})
    assert by_system(finding, "rank")["pet"] == 1
    pet, plain, alone = (
        finding.get(name, system=s)
        for name, s in (("corrected_score", "pet"), ("corrected_score", "plain"), ("label_score", "plain"))
    )
    assert pet.low < weak.mean() < pet.high < plain.low < strong.mean() < plain.high
    assert plain.high - plain.low < 0.6 * (alone.high - alone.low)
    assert by_system(finding, "more_labels")["plain"] == 0 < by_system(finding, "more_labels")["pet"]
    assert finding.get("rank_correlation", versus="labels").value == -1
    assert finding.get("corrected_score", system="rare").value is None
    assert "No corrected score for rare" in said(finding)
    assert "picked at random" in said(finding)


def test_rows_are_corrected_by_their_share_of_the_score():
    rows = [row for item in range(6) for row in graded(str(item), "x", "met", "met", None)]
    rows = [row | {"label": "met" if row["weight"] == 3 or row["item"] == "0" else "unmet"} for row in rows]
    assert ranked(rows).get("corrected_score").value == pytest.approx((5 * 0.75 - 0.5) / 6)


@pytest.mark.usefixtures("shell")
def test_refusals(monkeypatch):
    with pytest.raises(InputError, match=r"wanted width.*--threshold ranking=0\.05\."):
        ranked(answers("x", [1]), thresholds={"ranking": 0})
    penalties = answers("x", [1], criterion="rude", weight=-1)
    assert ranked(penalties).get("score").value == -1
    monkeypatch.setattr(check, "MOST_SYSTEMS", 1)
    assert "--column system=" in ranked(answers("x", [1]) + answers("y", [0])).advice


def test_refusals_name_keywords_in_python(monkeypatch):
    with pytest.raises(InputError, match=r'as in thresholds={"ranking": 0\.05}\.'):
        ranked(answers("x", [1]), thresholds={"ranking": 0})
    monkeypatch.setattr(check, "MOST_SYSTEMS", 1)
    assert 'with columns={"system": "NAME"}.' in ranked(answers("x", [1]) + answers("y", [0])).advice


@pytest.mark.parametrize("labels", [0, 4, 20], ids=["none", "too few to correct", "too few for the width"])
@pytest.mark.parametrize("response", ["text", None])
def test_labelling_is_the_next_step_where_labels_are_wanted_and_there_is_text(labels, response):
    rows = answers("x", [0, 1] * 300, response=response)
    finding = ranked([row | {"label": "met" if n < labels else None} for n, row in enumerate(rows)])
    assert "random" in finding.advice
    assert (finding.next_step is not None) == (response is not None)


def test_only_the_commonest_slices_are_scored():
    rows = [
        row
        for n in range(14)
        for row in answers("x", [1] * (n + 1), 20 * n, language=f"l{n:02}" if n else None)
    ]
    finding = ranked(rows, by=["language"])
    assert finding.figures[-1].columns == ["system", *(f"l{n:02}" for n in range(2, 14))]
    assert "its 12 commonest of 13 values" in said(finding)


def test_a_column_of_lists_gives_no_slices():
    finding = ranked(answers("x", [1, 0], tags=["a"]) + answers("y", [0, 0], tags=["b", "c"]), by=["tags"])
    assert 'The column "tags" holds lists or objects' in said(finding)

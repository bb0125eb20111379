"""A guess that would change the headline is right, or a warning, or a question."""

import json
import random

import polars as pl
import pytest

import voirdire
from tests.formats.reading import cells, read, refusal, said, saved
from voirdire import InputError

pytestmark = pytest.mark.usefixtures("shell")


def csv(header, rows):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def score(table):
    return table.scores()["score"].mean()


def by_system(table):
    return dict(table.scores().group_by("system").agg(pl.col("score").mean().round(3)).rows())


def warned(table):
    return "\n".join(table.warnings)


def drawn(count, *ranges):
    draw = random.Random(0)
    return [[draw.randint(*each) for each in ranges] for _ in range(count)]


@pytest.mark.parametrize("names", ["true_label,predicted_label", "y_true,y_pred", "expected_label,llm_label"])
def test_the_truth_is_the_label_and_success_is_bookkeeping(names):
    rows = [(i, int(i < 26), int(i < 28), i not in (26, 27)) for i in range(40)]
    table = read(csv(f"id,{names},success", rows))
    assert score(table) == pytest.approx(0.7)
    assert sum(verdict == label for verdict, label in cells(table, "verdict label")) == 38


@pytest.mark.parametrize("rule", [lambda a, b: (a + b) / 2, min, lambda a, b: int(a + b > 6)])
def test_a_computed_column_is_left_out_or_named(rule):
    rows = [(i, a, b, rule(a, b)) for i, (a, b) in enumerate(drawn(40, (1, 5), (1, 5)))]
    assert set(read(csv("id,tone,depth,final", rows)).cases["criterion"]) == {"tone", "depth"}
    assert "--column criteria=tone,depth" in warned(read(csv("id,tone,depth,zeta", rows)))
    assert not read(csv("id,tone,depth,zeta", rows), columns={"criteria": "tone,depth,zeta"}).warnings


def test_a_column_unlike_the_other_criteria_is_named():
    rows = drawn(40, (0, 1), (0, 1), (0, 1))
    assert not read(csv("tone,depth,zeta", rows)).warnings
    assert '"zeta" is not named as' in warned(read(csv("tone_score,depth_score,zeta", rows)))
    assert '"zeta" is not spelled' in warned(
        read(csv("tone,depth,zeta", [(a, b, c > 0) for a, b, c in rows]))
    )
    assert '"zeta" is the same' in warned(read(csv("tone,depth,zeta", [(a, b, 1) for a, b, _ in rows])))


@pytest.mark.parametrize("words", [("incorrect", "correct"), ("unrelated", "relevant")])
def test_a_label_that_restates_the_score_is_the_judges_own(words):
    rows = [(words[i % 3 > 0], int(i % 3 > 0), f"why {i}") for i in range(30)]
    table = read(csv("label,score,explanation", rows))
    assert table.labels.is_empty() and "--column label=label" in warned(table)
    table.save("saved.csv")
    assert voirdire.load("saved.csv").labels.is_empty()


def test_labels_that_people_gave_stay():
    rows = [("correct" if i % 3 else "incorrect", int(i % 3 > 0), f"why {i}") for i in range(30)]
    for table in (
        read(csv("label,score,explanation", rows), columns={"label": "label"}),
        read(csv("human_label,score,explanation", rows)),
        read(csv("label,score,explanation", [*rows[1:], ("correct", 0, "why not")])),
    ):
        assert (table.labels.height, table.warnings) == (30, ())


FAULTS = csv(
    "id,model,answer,correctness,toxicity",
    [(i, m, f"{m} {i}", 0.7, bad) for i in range(4) for m, bad in (("careful", 0.1), ("reckless", 0.8))],
)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_lower_is_better_holds_once_however_often_it_is_given(suffix):
    assert "--lower-is-better toxicity" in warned(read(FAULTS))
    table = read(FAULTS, lower_is_better="Toxicity")
    assert (by_system(table), table.warnings) == ({"careful": 0.6, "reckless": -0.1}, ())
    table.save(f"saved.{suffix}")
    for again in (None, "toxicity"):
        assert by_system(voirdire.load(f"saved.{suffix}", lower_is_better=again)) == by_system(table)
    assert 'It can be "correctness", "toxicity"' in refusal(FAULTS, lower_is_better="toxic")


def test_a_lone_fault_still_ranks():
    data = csv("id,model,score", [(i, m, v) for i in range(3) for m, v in (("x", 0.1), ("y", 0.8))])
    table = read(data, lower_is_better="score")
    assert (
        by_system(table) == by_system(voirdire.load(table, lower_is_better="score")) == {"x": -0.1, "y": -0.8}
    )


def test_a_name_typed_another_way_is_one_system():
    assert by_system(read("id,model,score\n1,alpha,1\n2,alpha.,0\n3,ａｌｐｈａ,1\n4,alpha,0\n")) == {
        "alpha": 0.5
    }


def test_lower_is_better_in_the_config_holds_for_live_verdicts():
    saved('lower_is_better = ["rude"]\n', "voirdire.toml")
    report = voirdire.grade(
        [{"item": 1, "system": name, "response": name} for name in ("kind", "rude")],
        lambda case: case.criterion in ("answers", case.response),
        rubric=["answers", "rude"],
        config="voirdire.toml",
        store=None,
    )
    assert by_system(report.table) == {"kind": 1, "rude": 0}


def test_a_criterion_that_runs_against_the_rest_is_named_in_any_language():
    rows = [
        (a, min(5, a + b), min(5, a + c), min(5, 6 - a + d))
        for a, b, c, d in drawn(40, (1, 5), *[(0, 1)] * 3)
    ]
    text = warned(read(csv("klar,nett,kurz,giftig", rows), scale="1-5"))
    assert '"giftig" (r = -0.9' in text and '"klar" (' not in text


def test_a_hint_names_every_unknown_word_and_no_meaning():
    message = refusal("id,verdict,label\n1,good,fine\n2,good,fine\n3,bad,awful\n")
    assert all(f"--value {word}=VALUE" in message for word in ("good", "bad", "fine", "awful"))
    assert "=unmet" not in message and "voirdire init data.csv" in message
    assert "--value wrong=VALUE" in warned(read("id,verdict\n1,correct\n2,wrong\n3,wrong\n4,correct\n"))


def test_numbered_criteria_keep_their_weights():
    rows = [(item, *line) for item in range(3) for line in ((0, 5, 1), (1, 5, 0), (2, -8, 1))]
    assert score(read(csv("prompt_id,criterion_idx,points,grade", rows))) == pytest.approx(-0.3)
    other = csv("prompt_id,k,points,grade", rows)
    assert "--column criterion_id=k" in refusal(other)
    assert score(read(other, columns={"criterion_id": "k"})) == pytest.approx(-0.3)
    assert "--column weight=points" in warned(read(other, columns={"response_id": "k"}))


@pytest.mark.parametrize("twins", ["answer1_id,answer2_id", "left_model,right_model"])
def test_numbers_beside_two_answers_are_a_question(twins):
    data = csv(f"id,{twins},score", [(i, "x", "y", code) for i, code in enumerate([1, 1, 1, 2, 3])])
    assert "--scale pair" in refusal(data)
    sides = read(data, scale="pair", values={1: "a", 2: "b", 3: "tie"}).scores()
    assert sides.filter(side="a")["score"].mean() == pytest.approx(0.7)
    assert score(read(data, scale="1-3")) == pytest.approx(0.3)


def test_systems_that_are_called_a_and_b():
    games = "id,model_a,model_b,winner\n1,A,B,B\n2,B,A,B\n"
    assert "--value B=system" in refusal(games)
    assert by_system(read(games, values={"B": "system"})) == {"A": 0, "B": 1}
    assert by_system(read(games, values={"B": "b"})) == {"A": 0.5, "B": 0.5}
    assert by_system(read(games + "3,C,A,C\n")) == {"A": 0, "B": 1, "C": 1}
    assert by_system(read(games + "3,A,C,B\n")) == {"A": 0.333, "B": 0.5, "C": 1}


@pytest.mark.parametrize(("values", "code"), [((0, 1), -1), ((1, 2, 3, 4, 5), 99), ((1, 2, 3, 4, 5), -1)])
def test_a_code_among_the_labels_does_not_widen_the_scale(values, code):
    rows = [(i, v, v if i < 30 else code) for i, v in enumerate(values * 20)]
    assert f"--value {code}=VALUE" in refusal(csv("id,verdict,label", rows))


def test_a_slip_among_the_labels_is_named_and_left_out():
    table = read(csv("id,verdict,label", [(i, 1 + i % 5, 44 if i == 7 else 1 + i % 5) for i in range(50)]))
    assert (score(table), table.labels.height) == (0.5, 49)
    assert '"44" in data.csv, row 9' in warned(table)


@pytest.mark.parametrize(
    ("verdicts", "named"),
    [([1, 2, 3, 4, 5] * 12 + [0], "0-5 only because of 0"), ([0, 1, 1, 1, -1] * 8, "because of -1")],
)
def test_a_scale_that_rests_on_a_doubtful_value_is_named(verdicts, named):
    assert named in warned(read(csv("id,verdict", enumerate(verdicts))))


def test_criteria_that_may_not_share_a_scale_are_named():
    assert '"depth" run from 1 to 3' in warned(read(csv("tone,depth", drawn(30, (1, 5), (1, 3)))))
    assert not read(csv("tone,depth", drawn(30, (1, 5), (1, 5)))).warnings


@pytest.mark.parametrize("separator", ["\t", ","])
def test_stray_quotes_that_join_rows_are_named(separator):
    text = 'item,response,verdict\n1,"Hello,0\n2,ok,0\n3,bye",1\n4,z,0\n'.replace(",", separator)
    assert "row 2: a quote opens a cell" in warned(read(text))
    assert not read('item,response,verdict\n1,"Hello, you\nand, bye",1\n').warnings


def test_weights_that_differ_from_the_rubrics_are_named():
    data, rubric = "id,criterion,weight,verdict\n1,a,5,1\n1,b,5,1\n", "a: 5\nb: -5\n"
    assert '"b" has the weight 5 in the data and -5 in the rubric' in warned(read(data, rubric=rubric))
    assert score(read(data, rubric=rubric, columns={"weight": "none"})) == 0
    assert not read(data, rubric="- a\n- b\n").warnings


def test_json_columns_with_a_note_beside_them():
    text = json.dumps({"labels": [1, 0, 1, 1], "preds": [1, 0, 0, 1], "description": "held out"})
    table = read(text, "a.json", columns={"verdict": "preds", "label": "labels"})
    assert [verdict == label for verdict, label in cells(table, "verdict label")] == [True, True, False, True]
    assert '"description" was left out' in said(table)


def test_one_of_several_json_lists_is_picked_like_a_sheet():
    rows = [{"id": 1, "score": 1}, {"id": 2, "score": 0}]
    text = json.dumps({"annotations": [{"metric": "tone"}], "instances": rows, "old": {"test": rows[:1]}})
    assert "'a.json#instances'" in refusal(text, "a.json")
    assert (score(voirdire.load("a.json#instances")), score(voirdire.load("a.json#old.test"))) == (0.5, 1)
    with pytest.raises(InputError, match='has no key "x"'):
        voirdire.load("a.json#x")
    with pytest.raises(InputError, match="is also an input"):
        voirdire.load("a.json#instances").save("a.json")


def test_two_files_that_look_like_two_systems():
    def bot(name, met, first=0):
        rows = [(first + i, f"{name}{i}", int(i < met)) for i in range(10)]
        return saved(csv("item,response,verdict", rows), f"{name}.csv")

    both = [bot("a", 9), bot("b", 3)]
    assert "--column system=auto" in warned(voirdire.load(both))
    assert by_system(voirdire.load(both, columns={"system": "auto"})) == {"a": 0.9, "b": 0.3}
    assert not voirdire.load([bot("a", 9), bot("c", 3, first=10)]).warnings

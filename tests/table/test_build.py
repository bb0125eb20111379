import polars as pl
import pytest

from tests.tables import frame_of, table_of
from voirdire.errors import InputError
from voirdire.table.build import build_table
from voirdire.table.scoring import response_scores
from voirdire.table.source import Source
from voirdire.table.view import cases_at, item_order


def rows(header, *lines):
    return [dict(zip(header.split(), line, strict=True)) for line in lines]


def joined(*files):
    return build_table([Source(f"file{n}", frame_of(file)) for n, file in enumerate(files)])


def test_verdicts_and_labels_are_separated_and_joined_by_case():
    table = table_of(
        rows(
            "item criterion judge verdict label",
            ("1", "c", "x", "Yes", "met"),
            ("1", "c", "y", "FAIL", "met"),
            ("2", "c", "x", "✓", None),
        )
    )
    assert (table.cases.height, table.verdicts.height, table.labels.height) == (2, 3, 1)
    assert table.graded("y").select("verdict", "label").rows() == [(0, 1)]
    assert table.graded("x").select("verdict", "label").rows() == [(1, 1), (1, None)]
    assert not table.warnings


def test_unusable_verdicts_are_counted_nulls():
    table = table_of(
        {"verdict": ["4", None, "dunno", "9", "NaN"], "label": ["1", "5", "3", "2", "4"]}, scale="1-5"
    )
    assert table.verdicts["verdict"].to_list() == [4, None, None, None, None]
    assert table.verdicts["error"].to_list() == [
        None,
        "missing",
        "unreadable: dunno",
        "out_of_scale: 9",
        "missing",
    ]
    assert table.judges == ["recorded"]


def test_an_empty_verdict_column_is_a_table_to_grade():
    assert table_of({"response": ["a", "b"], "verdict": [None, None]}).judges == []


@pytest.mark.usefixtures("shell")
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"verdict": ["met", "met"], "label": ["met", "maybe"]}, r'row 2: label "maybe".*--value maybe=null'),
        ({"verdict": ["great", "poor"]}, r'row 1: verdict "great".*--value great=VALUE --value poor=VALUE'),
        ({"item": ["1", "1"], "verdict": ["met", "unmet"]}, r"row 2: verdict .* conflicts .* row 1.*trial"),
        ({"item": ["1", "1"], "label": ["met", "unmet"]}, r"row 2: label .* conflicts .* row 1.*annotator"),
        (
            {"item": ["1", "1"], "response_id": ["r", "r"], "response": ["x", "y"]},
            "row 2: response .* conflicts",
        ),
        ({"verdict": ["met", "met"], "weight": ["1", "NaN"]}, 'row 2: weight "NaN"'),
        ({"verdict": ["met", "met"], "weight": ["0", "0"]}, "all others are zero"),
        ({"item": ["1", None], "verdict": ["met", "met"]}, "row 2: the item is empty"),
        ({"label": ["met"], "label_probability": ["0"]}, "row 1: label_probability"),
        ({"system_a": ["x"], "system_b": ["y"], "verdict": ["a"], "order": ["1"]}, 'order "1"'),
        ({"verdict": ["1"], "scale": ["stars"]}, 'row 1: scale "stars"'),
    ],
)
def test_bad_input_names_row_cause_and_fix(columns, message):
    with pytest.raises(InputError, match=message):
        table_of(columns)


def test_repeats_and_empty_weights_are_named():
    table = table_of({"item": ["1", "1", "2"], "verdict": ["met", "yes", "no"], "weight": ["2", "2", None]})
    assert table.verdicts.height == 2
    assert "rows, row 3" in table.warnings[0]
    assert "rows, row 2" in table.warnings[1]


def test_values_are_mapped_before_the_scale_is_inferred():
    table = table_of({"verdict": ["0.0", "3", "Top"]}, values={"0": "null", "top": "5"})
    assert table.verdicts["verdict"].to_list() == [None, 3, 5]
    assert [str(scale) for scale in table.scales] == ["1-5"]


@pytest.mark.parametrize(
    ("verdicts", "labels", "scale"),
    [
        ([0, 1, 1], None, "binary"),
        ([0, 0.5, 1], None, "0-1"),
        ([2, 3, 4], None, "1-5"),
        ([3] * 30, None, "1-5"),
        ([0, 1, 2, 3] * 5, None, "0-3"),
        ([1, 4, 7] * 7, None, "1-7"),
        ([6, 9], None, "1-10"),
        (["3/10", "4/10"], None, "1-10"),
        ([20, 85], None, "0-100"),
        ([-2, 2], None, "-2 to 2"),
        ([1, 5, 10] * 10 + [85], None, "1-10"),
        ([1, 2, 3, 4, 7], [1, 2, 3, 4, 5], "1-5"),
        ([8, 9, 10, 4], [None, None, None, 4], "1-10"),
        ([1, 2, 3, 5] * 5, [1, 2, 3, 4] * 5, "1-5"),
        (["a", "tie", "B>A"], None, "pair"),
    ],
)
def test_scale_inference(verdicts, labels, scale):
    columns = {"verdict": [str(v) for v in verdicts]} | ({"label": labels} if labels else {})
    assert [str(found) for found in table_of(columns).scales] == [scale]


def test_each_criterion_has_its_own_scale_but_thin_ones_share():
    values = {"safe": [0, 1] * 10, "tone": [3, 4, 5, 5] * 5, "depth": [2, 9] * 10, "rare": [4]}
    table = table_of(
        [{"item": n, "criterion": c, "verdict": v} for c in values for n, v in enumerate(values[c])]
    )
    scales = dict(table.cases.select("criterion", "scale").rows())
    assert scales == {"safe": "binary", "tone": "1-5", "depth": "1-10", "rare": "1-5"}
    per_item = table_of([{"item": n, "criterion": f"c{n}", "verdict": v} for n, v in enumerate([1, 1, 3, 9])])
    assert [str(scale) for scale in per_item.scales] == ["1-10"]


def test_an_exchanged_pair_is_mirrored():
    table = table_of(
        rows("item system_a system_b verdict", ("1", "x", "y", "a>>b"), ("1", "y", "x", "b")),
        labels=rows("item system_a system_b label", ("1", "y", "x", "a")),
    )
    assert table.cases.height == 1
    assert table.verdicts.select("order", "verdict").rows() == [("ab", 2), ("ba", 1)]
    assert table.labels["label"].to_list() == [-1]


def test_labels_on_exchanged_texts_find_a_pair_of_named_systems():
    table = table_of(
        rows("prompt system_a system_b response_a response_b verdict", ("p", "x", "y", "one", "two", "a")),
        labels=rows("prompt response_a response_b label", ("p", "two", "one", "b")),
    )
    assert table.graded("recorded").select("system_a", "verdict", "label").rows() == [("x", 1, 1)]


DATA = rows(
    "item prompt system response criterion_id criterion verdict",
    ("1", "p", "x", "rx", "c1", "Polite", "met"),
    ("1", "p", "y", "ry", "c1", "Polite", "met"),
    ("2", "q", "x", "sx", "c1", "Brief", "unmet"),
)


@pytest.mark.parametrize(
    "label",
    [
        {"item": "1", "system": "y", "criterion_id": "c1"},
        {"item": "1", "system": "y", "criterion": "Polite"},
        {"prompt": "p", "response": "ry "},
        {"response": "ry"},
    ],
)
def test_labels_join_on_the_columns_that_both_have(label):
    table = table_of(DATA, labels=[label | {"label": "unmet"}])
    assert table.cases.height == 3
    assert table.graded("recorded")["label"].to_list() == [None, 0, None]


@pytest.mark.parametrize("dropped", [("item", "criterion_id"), ("item", "prompt", "criterion_id")])
def test_labels_join_on_the_ids_that_loading_gave(dropped):
    data = frame_of(DATA).drop(dropped)
    keys = table_of(data).cases.select("item", "system", "response_id", "criterion_id")[1]
    assert table_of(data, labels=keys.with_columns(label=pl.lit("no"))).labels["case"].to_list() == [1]


def test_labels_that_match_several_or_no_rows():
    with pytest.raises(InputError, match=r"labels, row 1: it matches 2 cases.*system"):
        table_of(DATA, labels=[{"item": "1", "label": "met"}])
    with pytest.raises(InputError, match="nor any other in the file matches"):
        table_of(DATA, labels=[{"item": "9", "label": "met"}])
    table = table_of(DATA, labels=rows("item label", ("2", "met"), ("9", "met")))
    assert table.warnings == ("1 of 2 labels match no row and were not used: labels, row 2.",)


def test_a_labels_file_that_was_never_filled_in_is_named():
    assert (
        "labels: its label column is empty"
        in table_of(DATA, labels=[{"item": "2", "label": None}]).warnings[0]
    )


def test_a_label_without_a_criterion_is_the_overall_one():
    data = rows("item criterion verdict", ("1", "tone", "3"), ("1", "Overall", "4"))
    table = table_of(data, labels=[{"item": "1", "label": "5"}])
    assert table.graded("recorded").select("criterion", "label").rows() == [("tone", None), ("overall", 5)]


def test_files_with_different_columns_describe_the_same_cases():
    responses = rows("item system prompt response", ("1", "x", "p", "rx"), ("1", "y", "p", "ry"))
    verdicts = rows("item system criterion verdict", ("1", "x", "c", "met"), ("1", "x", "d", "met"))
    table = joined(responses, verdicts)
    assert sorted(table.cases.select("response", "criterion").rows(), key=str) == [
        ("rx", "c"),
        ("rx", "d"),
        ("ry", None),
    ]
    second = rows("item system criterion judge verdict", ("1", "y", "Polite", "other", "unmet"))
    table = joined(DATA, second)
    assert table.cases.height == 3
    assert table.graded("other")["response"].to_list() == ["ry"]


def test_consensus_is_the_plurality_or_the_mean():
    votes = {"1": ["met", "met", "unmet"], "2": ["met", "unmet"]}
    table = table_of([{"item": i, "annotator": a, "label": v} for i in votes for a, v in enumerate(votes[i])])
    assert table.consensus["label"].to_list() == [1, None]
    assert (
        table_of({"item": ["1", "1"], "annotator": ["p", "q"], "label": [2, 5]}).consensus["label"][0] == 3.5
    )


def test_a_score_is_the_weight_met_over_the_usable_positive_weight():
    table = table_of(
        rows(
            "item criterion weight verdict",
            *[
                ("1", c, w, v)
                for c, w, v in [("a", 3, "met"), ("b", 1, "unmet"), ("c", 9, None), ("d", -5, "met")]
            ],
            ("1", "Total", 100, "met"),
            ("2", "d", -5, "met"),
        ),
        overall="total",
    )
    assert response_scores(table.graded("recorded"))["score"].to_list() == [-0.5, None]


def test_the_long_form_loads_to_the_same_table():
    table = table_of(
        [row | {"judge": j, "took": j * 2, "topic": "t"} for row in DATA for j in "jk"],
        labels=rows(
            "item system annotator label",
            ("1", "x", "p", "met"),
            ("1", "x", "q", "no"),
            ("2", "x", "p", "no"),
        ),
    )
    table = table.with_probes(
        pl.DataFrame(
            {
                "case": [1],
                "judge": "j",
                "trial": 0,
                "probe": "blind",
                "variant": "x",
                "response": "?",
                "verdict": 0.0,
            }
        )
    )
    again = table_of(table.to_polars())
    for frame in ("cases", "verdicts", "labels", "probes"):
        assert getattr(again, frame).sort(pl.all()).equals(getattr(table, frame).sort(pl.all())), frame
    assert (table.extras, table.verdicts.columns[-1]) == (["topic"], "took")


def test_a_judge_sees_the_rubric_and_no_label_or_system():
    table = table_of(
        rows("item system response criterion label note", *[("1", "x", "r", c, "met", "n") for c in "ab"])
    )
    case = cases_at(table, [1])[0]
    assert (case.criterion, case.rubric, case.response, case.extra) == ("b", "a\nb", "r", {"note": "n"})


def test_a_judge_sees_no_column_of_a_labels_file():
    table = table_of([{"item": "1", "response": "r"}], labels=[{"item": "1", "label": "no", "why": "wrong"}])
    assert (table.extras, cases_at(table, [0])[0].extra) == (["why"], {})


def test_the_order_of_items_depends_on_the_seed_alone():
    ids = [str(n) for n in range(30)]
    order = item_order(table_of({"item": ids}), 1)
    assert order == item_order(table_of({"item": ids[::-1]}), 1) != item_order(table_of({"item": ids}), 2)

import json
from pathlib import Path

import openpyxl
import pytest

from tests.rubrics.helpers import node
from voirdire import InputError, formats
from voirdire.formats.loading import read_rubric
from voirdire.formats.rubrics.writing import write_rubric
from voirdire.options import ReadOptions
from voirdire.table.rubric import Criterion

RIGHT = [("Gives the dose", 2.5, "safety"), ("Names a brand", -1, "tone")]
ENTRIES = [{"criterion": text, "weight": weight, "category": category} for text, weight, category in RIGHT]
TAGGED = [{"criterion": text, "points": points, "tags": [f"axis:{axis}"]} for text, points, axis in RIGHT]


def lines(path, *fields):
    return [tuple(getattr(line, field) for field in fields) for line in read_rubric(path).criteria]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.json", json.dumps(ENTRIES)),
        ("r.json", json.dumps({"name": "Mine", "criteria": ENTRIES})),
        ("r.json", json.dumps(TAGGED)),
        ("r.jsonl", "\n".join(map(json.dumps, ENTRIES))),
        (
            "r.jsonl",
            json.dumps({"prompt_id": "p", "prompt": [{"role": "user", "content": "?"}], "rubrics": TAGGED}),
        ),
        ("r.yaml", json.dumps(ENTRIES)),
        ("r.yaml", "safety:\n  - Gives the dose: 2.5\ntone:\n  - text: Names a brand\n    Points: -1\n"),
        ("r.csv", "criterion,weight,category\nGives the dose,2.5,safety\nNames a brand,-1,tone\n"),
        (
            "r.csv",
            "\ufeffOurs;;\n;;\nCriterion;Points;Category\r\n"
            " Gives the dose ;2,5;safety\r\n;;\r\nNames a brand;−1;tone",
        ),
        ("r.txt", "criterion\tweight\tcategory\nGives the dose\t2.5\tsafety\nNames a brand\t-1\ttone\n"),
        (
            "r.md",
            "# Title\n\n## safety\n1. Gives the\n   dose (2.5 points)\n\n## tone\n* [-1] Names a brand\n",
        ),
        (
            "r.md",
            "| Criterion | Weight | Category |\n|---|--:|---|\n"
            "| Gives the dose | 2.5 | safety |\n| Names a brand | -1 | tone |",
        ),
        ("r.txt", "safety:\nGives the dose (weight: 2,5)\n\ntone:\nNames a brand (-1)\n"),
    ],
)
def test_every_form_gives_the_same_rubric(put, name, text):
    assert lines(put(name, text), "text", "weight", "category") == RIGHT


def test_a_workbook():
    book = openpyxl.Workbook()
    for row in [("Our rubric",), (), ("Criterion", "Weight", "Category"), *RIGHT]:
        book.active.append(row)
    book.save("r.xlsx")
    assert lines("r.xlsx", "text", "weight", "category") == RIGHT


def test_yaml_keeps_text_as_written(put):
    text = "- {id: 007, criterion: no, item: 1.10}\n- Gives the dose: 5 mg\n"
    assert lines(put("r.yaml", text), "id", "text", "item") == [
        ("Gives the dose: 5 mg", "Gives the dose: 5 mg", None),
        ("007", "no", "1.10"),
    ]


def test_a_criterion_knows_its_line(put):
    assert lines(put("r.yaml", "tone:\n  - Is kind\n  - Is short: 2\n"), "location") == [
        ("line 2",),
        ("line 3",),
    ]


def test_numbers_in_a_criterion_are_not_weights(put):
    texts = ["Cites Smith (2019)", "Gives the share (45%)", "3.5 mg is the dose", "Uses x[1]"]
    assert lines(put("r.md", "\n".join(f"- {t}" for t in texts)), "text", "weight") == [(t, 1) for t in texts]


def test_a_list_that_starts_with_a_weight_is_not_json(put):
    assert lines(put("r.txt", "[2] Is kind\n[-1] Is rude\n"), "weight") == [(2,), (-1,)]


def test_a_list_with_no_header_in_a_csv(put):
    assert lines(put("r.csv", "Gives the dose\nIs polite\n"), "text") == [("Gives the dose",), ("Is polite",)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.md", "- Code (weight: 3)\n  - a runs\n  - b runs (weight: 2)\n- c is shown\n"),
        ("r.txt", "1. Code (3 pts)\n1.1 a runs\n1.2 b runs (2 pts)\n2. c is shown\n"),
        ("r.md", "- c is shown\n\n## Code (weight 3)\n- a runs\n- [2] b runs\n"),
        ("r.yaml", "- {name: Code, weight: 3, criteria: [a runs, b runs: 2]}\n- c is shown\n"),
        (
            "r.json",
            json.dumps(
                node("All", 1, node("Code", 3, node("a runs"), node("b runs", 2)), node("c is shown"))
            ),
        ),
    ],
)
def test_a_tree_flattens_to_products_of_normalised_weights(put, name, text):
    assert sorted(lines(put(name, text), "text", "weight", "path")) == [
        ("a runs", pytest.approx(0.25), ("Code",)),
        ("b runs", pytest.approx(0.5), ("Code",)),
        ("c is shown", pytest.approx(0.25), ()),
    ]


def test_a_penalty_under_a_penalty_stays_one(put):
    text = "- Is right (+2)\n- Faults (-1)\n  - Is rude (-1)\n  - Lies (-3)\n"
    assert lines(put("r.md", text), "weight") == [(1,), (-0.125,), (-0.375,)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.yaml", "criteria: [Is kind]\nitems:\n  q1: &same [Says yes]\n  q2: *same\n"),
        (
            "r.json",
            '["Is kind", {"id": "q1", "criteria": ["Says yes"]}, {"item": "q2", "rubric": ["Says yes"]}]',
        ),
        ("r.csv", "item,criterion\n,Is kind\nq1,Says yes\nq2,Says yes\n"),
        ("r.md", "- Is kind\n## Item: q1\n- Says yes\n## Item q2\n- Says yes\n"),
    ],
)
def test_shared_and_per_item(put, name, text):
    assert lines(put(name, text), "item", "text") == [
        (None, "Is kind"),
        ("q1", "Says yes"),
        ("q2", "Says yes"),
    ]


def test_a_table_of_verdicts_serves_as_a_rubric(put):
    rows = [f"{item},{system},Is kind,met" for item in "12" for system in "ab"]
    head = "item,system,criterion,verdict\n"
    assert lines(put("t.csv", head + "\n".join(rows)), "item", "text") == [(None, "Is kind")]
    assert read_rubric(put("t.csv", head + "\n".join([*rows, "2,a,Is short,unmet"]))).items == ["1", "2"]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("r.yaml", "", "holds no criteria"),
        ("r.json", "[]", "holds no criteria"),
        ("r.json", '{"criteria": []}', "holds no criteria"),
        ("r.md", "# Only a title\n", "holds no criteria"),
        ("r.csv", "criterion,weight\n", "holds no criteria"),
        ("r.csv", "criterion,weight\nIs kind,NaN\n", 'row 2: weight "NaN"'),
        ("r.yaml", "- criterion: Is kind\n  weight: .nan\n", 'line 1: weight ".nan"'),
        ("r.json", '[{"criterion": "Is kind", "weight": NaN}]', 'weight "nan"'),
        ("r.json", '[{"criterion": "Is kind", "weight": [1]}]', "not a finite number"),
        ("r.md", "- Is kind (weight: nan)\n", 'line 1: weight "nan"'),
        ("r.csv", "criterion,weight\nIs kind,0\nIs short,0\n", "every weight is 0"),
        ("r.md", "- Code\n  - runs (weight: 0)\n- Text\n", 'every weight under "Code" is 0'),
        ("r.csv", "id,criterion\n1,Is kind\n1,Is short\n", 'row 3: duplicate id "1", also used at row 2'),
        ("r.csv", "criterion,weight\nIs kind,1\n,2\nIs short,1\n", "row 3: the criterion has no text"),
        ("r.csv", "criterion,weight,points\nIs kind,1,2\n", '"weight" and "points" differ'),
        ("r.csv", "colour,size\nred,2\n", "no column of criteria"),
        ("r.yaml", "a: [b]\na: [c]\n", 'line 2: duplicate key "a"'),
        ("r.yaml", BOMB, "aliases expand"),
        ("r.yaml", "&a [*a]", "no finished anchor"),
        ("r.yaml", "[" * 5000, "levels deep"),
        ("r.yaml", "- !!python/name:math.pi\n", "is not read"),
        ("r.yaml", "- a\n b: [\n", "not valid YAML"),
        ("r.json", '["Is kind",', "r.json"),
        ("r.md", "".join(f"{' ' * n}- x\n" for n in range(300)), "levels deep"),
    ],
    ids=lambda given: given[:30],
)
def test_faults_are_named(put, name, text, message):
    with pytest.raises(InputError, match=message):
        read_rubric(put(name, text))


def test_a_weight_inside_a_line_and_an_empty_one(put):
    assert lines(put("r.md", "- Dose (weight: 2) in mg"), "text", "weight") == [("Dose in mg", 2)]
    rubric = read_rubric(put("r.csv", "criterion,weight\nIs\u00a0kind,２\nIs short,\n"))
    assert [(line.text, line.weight) for line in rubric.criteria] == [("Is kind", 2), ("Is short", 1)]
    assert rubric.notes == ("r.csv: An empty weight counts as 1 (row 3).",)


def test_how_the_rubric_was_read_reaches_the_table(put):
    rubric = put("r.md", "Always be fair.\n\n- Names the drug\n- Gives the dose\n")
    table = formats.load(put("t.csv", "prompt,response\nq,a\n"), ReadOptions(rubric=rubric))
    assert any("text outside the list" in warning for warning in table.warnings)


def test_a_key_that_is_not_read_is_noted(put):
    assert '"wieght"' in read_rubric(put("r.yaml", "- {criterion: Is kind, wieght: 2}")).notes[0]


@pytest.mark.parametrize("suffix", ["yaml", "json", "jsonl", "csv", "md"])
def test_what_is_written_reads_back_and_serves_as_rubric(put, suffix):
    written = [
        Criterion("=1+1 is <b>shown</b> (-2)", weight=5, item="007", quote="> no: [x] <!-- a"),
        Criterion("[x] 提到 C:\\* -->", weight=-2, category="Item: C# (3 pts)", item="007", quote="no"),
        Criterion("no", weight=1, item="a b"),
    ]
    write_rubric(written, [None, "quote_not_in_source", "no_quote"], Path(f"r.{suffix}"))
    fields = ("text", "weight", "category", "item", "quote")
    assert lines(f"r.{suffix}", *fields) == [tuple(getattr(line, f) for f in fields) for line in written]
    table = formats.load(
        put("t.csv", "item,response\n007,x\na b,y\n"), ReadOptions(rubric=Path(f"r.{suffix}"))
    )
    assert table.cases.select("item", "weight").rows() == [("007", 5), ("007", -2), ("a b", 1)]


@pytest.mark.parametrize("suffix", ["yaml", "json", "jsonl", "csv"])
def test_a_written_rubric_keeps_its_ids_groups_and_earlier_wordings(suffix):
    written = [
        Criterion("tone", id="tone_1", path=("Style", "Voice")),
        Criterion("Is brief", id="Is brief and clear", replaces="Is brief and clear"),
    ]
    write_rubric(written, [None, None], Path(f"r.{suffix}"))
    fields = ("text", "id", "path", "replaces")
    assert lines(f"r.{suffix}", *fields) == [tuple(getattr(line, f) for f in fields) for line in written]

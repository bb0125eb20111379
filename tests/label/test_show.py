import json

import polars as pl
import pytest

import voirdire
from tests.label.rows import graded, pairs, write
from voirdire.commands.label.card import card
from voirdire.commands.label.columns import columns_to_show
from voirdire.errors import InputError

FURTHER = {
    "context": lambda n: f"A retrieved passage, number {n // 4}.",
    "search_results": lambda n: json.dumps([{"title": f"Page {n // 4}", "score": 0.5}]),
    "model_context": lambda n: f"What the model was given, number {n // 4}.",
    "premium": lambda n: "yes" if n // 4 % 3 else "no",
}


def test_shown_columns_do_not_spoil_reading_a_sheet_back(cli):
    write([row | {name: make(n) for name, make in FURTHER.items()} for n, row in enumerate(graded())])
    before = voirdire.load("data.jsonl")
    flags = [word for name in FURTHER for word in ("--show", name)]
    assert cli("label", "data.jsonl", *flags, "--budget", 20, "--out", "sheet.csv").status == 0
    sheet = pl.read_csv("sheet.csv")
    assert sheet["context_shown"].str.starts_with("A retrieved passage").all()
    assert sheet["search_results_shown"].str.contains("Page").all()
    sheet.with_columns(label=pl.lit("unmet")).write_csv("sheet.csv")
    after = voirdire.load("data.jsonl", labels="sheet.csv")
    assert (after.labels["label"].to_list(), after.warnings) == ([0.0] * 20, before.warnings)
    assert after.cases.select(before.cases.columns).equals(before.cases)
    assert not set(FURTHER) & set(after.withheld)


def test_what_gives_a_grade_away_is_refused(shell):
    rows = [
        row
        | {"colour": "green" if row["verdict"] == "met" else "red", "annotator_remarks_note": "It is wrong."}
        for row in graded(context="A passage.")
    ]
    rows = [{("why" if name == "rationale" else name): cell for name, cell in row.items()} for row in rows]
    labels = [
        {**{k: rows[0][k] for k in ("prompt", "system", "criterion")}, "label": "met", "aside": "Easy."}
    ]
    table = voirdire.load(write(rows), labels=[write(labels, "labels.jsonl")], columns={"rationale": "why"})
    for name in ("verdict", "Label", "why", "system", "judge", "colour", "annotator_remarks_note", "aside"):
        with pytest.raises(InputError, match=f"--show {name}: .* must not see"):
            columns_to_show(table, [name])
    with pytest.raises(InputError, match=r'no such column to show\. It has "context", "item"'):
        columns_to_show(table, ["contxt"])
    assert columns_to_show(table, ["Context", "prompt", "context"]) == ("context",)


def test_a_sides_column_follows_its_response_when_a_pair_is_swapped():
    row = voirdire.load(pairs()).cases.row(0, named=True) | {"docs_a": "good docs", "docs_b": "bad docs"}
    sections = card(row, True, ("docs_a", "docs_b"))["sections"]
    assert [(s["title"], s["turns"][0]["text"]) for s in sections[1:4]] == [
        ("Docs a", "bad docs"),
        ("Docs b", "good docs"),
        ("Response A", "bad 0"),
    ]

from pathlib import Path

import polars as pl
import pytest

from tests.tables import table_of
from voirdire.commands.label.card import card
from voirdire.commands.label.server import LabelServer


@pytest.fixture(autouse=True)
def graded(monkeypatch, own_folder):
    monkeypatch.setattr(LabelServer, "serve_forever", lambda server: None)
    rows = pl.DataFrame({"item": range(200)})
    rows.with_columns(response=pl.format("answer {}", "item"), verdict=pl.col("item") % 2).write_csv(
        "data.csv"
    )


def filled_sheet(cli, *flags):
    cli("label", "data.csv", "--budget", 20, "--out", "sheet.csv", *flags)
    sheet = pl.read_csv("sheet.csv").with_columns(label=pl.Series(["met", "unmet"] * 10))
    sheet.write_csv("sheet.csv")
    return sheet


def test_the_users_own_labels_csv_does_not_stop_the_advised_command(cli):
    Path("labels.csv").write_text("item,label\n1,met\n")
    ran = cli("label", "data.csv", "--labels", "labels.csv", "--no-browser")
    assert (ran.status, "to voirdire-labels.csv" in ran.out) == (0, True)
    assert Path("labels.csv").read_text() == "item,label\n1,met\n"
    assert cli("label", "data.csv", "--save", "labels.csv", "--no-browser").status == 2


@pytest.mark.parametrize(
    ("flags", "file"), [(["--out", "more.csv"], "more.csv"), (["--no-browser"], "labels.csv")]
)
def test_a_filled_sheet_is_carried_over(cli, flags, file):
    sheet = filled_sheet(cli)
    ran = cli("label", "data.csv", "--labels", "sheet.csv", "--budget", 30, *flags)
    assert f"Then: voirdire audit data.csv --labels {file}\n" in ran.out
    assert pl.read_csv(file).drop_nulls("label")["item", "label"].equals(sheet["item", "label"])


@pytest.mark.parametrize("flags", [["--seed", 5], ["--annotator", "other"]])
def test_the_sheet_of_another_sample_or_annotator_is_not(cli, flags):
    filled_sheet(cli, *flags)
    cli("label", "data.csv", "--labels", "sheet.csv", "--out", "more.csv")
    assert pl.read_csv("more.csv")["label"].count() == 0


def test_a_finished_sample_says_how_to_extend_it(cli):
    filled_sheet(cli)
    ran = cli("label", "data.csv", "--labels", "sheet.csv", "--budget", 20, "--no-browser")
    assert "A larger --budget extends it" in ran.err


def test_a_direction_override_cannot_show_the_annotator_other_words_than_the_judge_read():
    row = table_of([{"response": "a \u202eton\n\tb", "verdict": "met"}]).cases.row(0, named=True)
    assert card(row, False)["sections"][1]["turns"][0]["text"] == "a \ufffdton\n\tb"

"""Advised commands, run as they are printed."""

import re
import shlex
from pathlib import Path

import polars as pl
import pytest

import voirdire
from tests.label.rows import graded, read_csv, write
from voirdire.commands.label import label_step
from voirdire.commands.label.card import page_state
from voirdire.commands.label.server import LabelServer
from voirdire.findings import NextStep
from voirdire.table.sampling import draw_sample

OWN = ["--save", "my labels.csv", "--annotator", "Ann Lee", "--seed", 3, "--show", "retrieved text"]


@pytest.fixture
def served(monkeypatch, own_folder):
    """The places that the page has served, each of which was labelled, at most six to a run."""
    write(graded(40, **{"retrieved text": "A passage."}))
    places = []

    def label_some(server):
        for _ in range(6):
            if (state := page_state(server.session))["card"]:
                places.append(state["place"])
                server.session.answer(state["place"], "met")

    monkeypatch.setattr(LabelServer, "serve_forever", label_some)
    return places


def run(cli, command):
    ran = cli(*shlex.split(str(command))[1:], "--no-browser")
    assert ran.status == 0, ran.err
    return ran


def advised(*labels, **options):
    origin = NextStep(command="label", data=["data.jsonl"], options={"labels": list(labels), **options})
    return label_step(voirdire.load("data.jsonl", labels=labels), origin)


def test_the_commands_that_label_prints_go_on_with_the_same_sample(cli, served):
    ran = cli("label", "data.jsonl", *OWN, "--budget", 8, "--no-browser")
    assert "Then: voirdire audit data.jsonl --labels 'my labels.csv' --seed 3\n" in ran.out
    ran = run(cli, re.search("To go on: (.*)", ran.out)[1])
    assert served == list(range(8))
    run(cli, re.search("To label more: (.*)", ran.out)[1])
    rows = read_csv("my labels.csv")
    assert served == list(range(14))
    assert {row["annotator"] for row in rows} == {"Ann Lee"}
    assert re.fullmatch(
        r"voirdire seed=3 budget=108 \S+ place=13 show=retrieved%20text", rows[-1]["picked_by"]
    )


def test_an_audits_advice_serves_new_rows_to_the_same_person(cli, served):
    cli("label", "data.jsonl", *OWN, "--budget", 6, "--no-browser")
    report = voirdire.audit("data.jsonl", labels="my labels.csv", only=["agreement"])
    step = label_step(report.table, report.finding("agreement").next_step)
    assert label_step(report.table, step) == step
    assert str(step).endswith(shlex.join([*OWN[:4], "--budget", "106", *map(str, OWN[4:])]))
    run(cli, step)
    assert served == list(range(12))
    assert voirdire.load("data.jsonl", labels="my labels.csv").consensus["annotators"].to_list() == [1] * 12
    another = advised("my labels.csv", annotator=None)
    assert "--annotator YOUR_ANNOTATOR" in str(another)
    run(cli, another)
    assert served[12:] == list(range(6))


@pytest.mark.parametrize("flags", [[], OWN[2:]], ids=["bare", "named"])
def test_a_filled_sheet_goes_on_in_a_longer_one(cli, served, flags):
    cli("label", "data.jsonl", "--seed", 8, "--no-browser")  # another sample, in the default file
    Path("labels.csv").rename("aside.csv")
    ran = cli("label", "data.jsonl", *flags, "--budget", 6, "--out", "sheet.csv")
    sheet = pl.read_csv("sheet.csv").with_columns(label=pl.lit("met"))
    sheet.write_csv("sheet.csv")
    run(cli, re.search("once it is filled: (.*)", ran.out)[1])
    Path("aside.csv").rename("labels.csv")
    run(cli, advised("sheet.csv"))
    for name in ("sheet-2.csv", "sheet-3.csv"):
        longer = pl.read_csv(name)
        assert (longer.height, longer.columns) == (106, sheet.columns)
        assert longer.drop_nulls("label")["response", "annotator"].equals(sheet["response", "annotator"])


def test_a_file_for_other_data_is_left_alone(cli, served):
    cli("label", "data.jsonl", "--no-browser")
    assert advised().options["budget"] == 106
    write(graded(41))
    run(cli, advised())
    assert (len(read_csv("labels.csv")), len(read_csv("labels-2.csv"))) == (6, 6)


def test_nothing_is_advised_without_text_or_without_rows_left(cli, served):
    write(graded(1))
    cli("label", "data.jsonl", "--no-browser")
    assert advised("labels.csv") is None
    write(graded(response=None))
    assert advised() is None


def test_the_samples_of_released_labels_files_have_not_changed():
    rows = graded(verdict="met")
    rows[0]["verdict"] = "unmet"
    assert draw_sample(voirdire.load(rows), 3).fingerprint == "ac57dad3ecb7"

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from benchmarks import labelling
from tests.label.rows import CHAT, graded, pairs, read_csv, write
from tests.tables import table_of
from voirdire.commands.label.card import page_state
from voirdire.commands.label.session import open_session
from voirdire.errors import InputError
from voirdire.formats import load
from voirdire.options import ReadOptions
from voirdire.table.sampling import draw_sample

LABELS = Path("labels.csv")


def start(rows, annotator="ann", budget=10, seed=0):
    return open_session(load(write(rows)), LABELS, annotator, budget, seed)


def loaded():
    return load("data.jsonl", ReadOptions(labels=[LABELS]))


def test_labels_land_on_their_cases_with_chances_that_hold_on_stopping_early():
    session = start(graded())
    for index, label in enumerate(["met", None, "unmet", "met"]):
        session.answer(index, label)
    table = loaded()
    wanted = {session.sample.row(index)["case"]: value for index, value in [(0, 1), (2, 0), (3, 1)]}
    assert dict(table.labels.select("case", "label").iter_rows()) == wanted
    assert table.labels["label_probability"].to_list() == pytest.approx([3 / 48] * 3)
    assert (table.cases.height, table.warnings) == (48, ())


def test_resuming_keeps_the_sample_for_another_seed_annotator_budget_and_row_order():
    first = start(graded(), seed=5)
    shown = []
    for index in range(3):
        shown.append(page_state(first)["card"])
        first.answer(index, "met")
    again = start(graded()[::-1], budget=None)
    assert (again.budget, page_state(again)["place"], page_state(again)["card"]) == (
        10,
        3,
        page_state(first)["card"],
    )
    assert page_state(start(graded(), budget=20))["card"] == page_state(first)["card"]
    second = start(graded(), "bob", budget=None, seed=9)
    assert (second.budget, page_state(second)["card"]) == (10, shown[0])


def test_labelling_begun_before_grading_goes_on_after_it():
    start(graded(verdict=None, judge=None, rationale=None)).answer(0, "met")
    rows = graded(verdict="met")
    rows[0]["verdict"] = "unmet"
    assert page_state(start(rows))["labelled"] == 1


def test_undo_and_reopening_touch_only_ones_own_answers():
    ann, bob = start(graded()), start(graded(), "bob")
    for session in (ann, bob):
        session.answer(0, "met")
        session.answer(1, None)
        session.answer(2, "unmet")
    ann.undo(page_state(ann)["last"])
    ann.reopen_skipped()
    assert [(s["labelled"], s["skipped"], s["place"]) for s in (page_state(ann), page_state(bob))] == [
        (1, 0, 1),
        (2, 1, 3),
    ]


def test_a_few_low_marks_do_not_shrink_the_scale():
    rows = [row | {"verdict": number % 10 + 1} for number, row in enumerate(graded())]
    session = start(rows)
    session.answer(0, "2")
    with pytest.raises(InputError, match="from 1 to 10"):
        session.answer(1, "11")
    table = loaded()
    assert [str(scale) for scale in table.scales] == ["1-10"]
    assert table.verdicts["verdict"].null_count() == 0


def test_a_pair_is_shown_either_way_round_and_saved_in_the_tables_terms():
    session = start(pairs(), budget=12)
    picks = []
    for index in range(12):
        first = page_state(session)["card"]["sections"][1]["turns"][0]["text"]
        picks.append("a" if first.startswith("good") else "b")
        session.answer(index, picks[-1])
    assert set(picks) == {"a", "b"}
    assert loaded().labels["label"].to_list() == [1.0] * 12


@pytest.mark.parametrize("rows", [graded(), pairs(), graded(response=CHAT)], ids=["plain", "pairs", "chat"])
def test_the_page_is_told_no_verdict_reason_judge_or_system(rows):
    session = start(rows)
    told = json.dumps(page_state(session))
    assert "SECRET" not in told
    assert "verdict" not in told


def test_a_trajectory_is_shown_turn_by_turn():
    turns = page_state(start(graded(response=CHAT)))["card"]["sections"][1]["turns"]
    assert [turn["role"] for turn in turns] == ["user", "assistant", "tool"]
    assert "run_tests" in turns[1]["text"]
    assert "test_refund" in turns[2]["text"]


@pytest.mark.parametrize("content", [b"item,label\n1,met\n", b"\xff\xfe\x00", b"notes"])
def test_another_file_is_never_overwritten(content):
    LABELS.write_bytes(content)
    with pytest.raises(InputError, match="--save"):
        start(graded())
    assert LABELS.read_bytes() == content


def test_a_row_added_by_hand_and_other_data_are_refused():
    session = start(graded())
    session.answer(0, "met")
    with pytest.raises(InputError, match="another sample"):
        start(graded(13))
    LABELS.write_text(LABELS.read_text() + "x,y,z,w,binary,met,me,,\n")
    with pytest.raises(InputError, match="row 3"):
        session.answer(1, "met")
    assert len(read_csv(LABELS)) == 2


def test_two_processes_at_once_lose_nothing():
    write(graded())
    script = (
        "import sys, pathlib; from voirdire.formats import load\n"
        "from voirdire.commands.label.session import open_session\n"
        "session = open_session(load('data.jsonl'), pathlib.Path('labels.csv'), sys.argv[1], 48, 0)\n"
        "print(flush=True); input()\n"
        "for index in range(48): session.answer(index, 'met')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    both = [subprocess.Popen([sys.executable, "-c", script, name], **pipes) for name in ("ann", "bob")]
    for process in both:
        process.stdout.readline()
    for process in both:
        process.stdin.write(b"\n")
        process.stdin.flush()
    for process in both:
        process.communicate(timeout=120)
    assert loaded().consensus["annotators"].to_list() == [2] * 48


def test_picking_is_uniform_until_something_marks_a_verdict_as_doubtful():
    assert np.ptp(draw_sample(table_of(graded()), 0).risk) == 0
    other = graded(judge="other")
    other[0]["verdict"] = "met"
    sample = draw_sample(table_of(graded() + other), 0)
    assert sample.cases.filter(sample.risk > 1)["case"].to_list() == [0]


def test_estimates_from_a_simulated_sample_are_unbiased_and_covered():
    world = next(world for world in labelling.WORLDS if world.name == "three judges, 90% met")
    bias, coverage, _ = labelling.measure(world, 150, runs=60)
    assert np.abs(bias).max() < 0.015
    assert coverage.min() >= 0.93

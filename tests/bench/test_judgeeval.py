import json
import random
import re
import shutil
from pathlib import Path

import pytest
from sklearn.metrics import f1_score

from tests.formats.tools.helpers import write
from voirdire.commands.bench.submission import Submission

CODE, RUN = "Code Development", "Code Execution"
# The word that a requirement is about, its category and its label.
LEAVES = [("kite", CODE, 1), ("winch", CODE, 1), ("rudder", CODE, 0), ("gust", RUN, 1), ("squall", RUN, 0)]
FOLDER = Path("data/judge_eval/kites/0")


def node(name, text, children=(), category=None, score=0):
    own = {
        "id": name,
        "requirements": text,
        "weight": 1,
        "task_category": category,
        "sub_tasks": list(children),
    }
    return own | {"score": score, "valid_score": True, "explanation": "The expert's note."}


@pytest.fixture
def example():
    leaves = [
        node(word, f"The {word} step is there.", (), category, label) for word, category, label in LEAVES
    ]
    tree = node("root", "Fly.", [node("build", "Build it.", leaves[:3]), node("run", "Run it.", leaves[3:])])
    write(FOLDER / "grading/expected_result.json", tree)
    files = {f"a_filler_{n}.py": f"value = {n}" for n in range(15)} | {
        "src/flying.py": "def make_kite(): return 'HAS-kite'",
        "src/Winch.py": "'HAS-winch'",
        "reproduce.log": "HAS-gust HAS-squall",
        ".env": "KEY=private",
    }
    for name, text in files.items():
        (FOLDER / "submission" / name).parent.mkdir(parents=True, exist_ok=True)
        (FOLDER / "submission" / name).write_text(text)
    Path("data/papers/kites").mkdir(parents=True)
    Path("data/papers/kites/paper.md").write_text("On flight.")
    return Path("data/judge_eval")


def checker(request):
    if "Pick the files" in request.text:
        return "1. `src/flying.py`\n../grading/expected_result.json"
    word = re.search(r"The (\w+) step", request.text)[1]
    return "Verdict: met" if f"HAS-{word}" in request.text else "Verdict: unmet"


def test_a_live_run_and_its_predictions_give_one_score(bench, example):
    live = bench("judgeeval", example, "--out", "out", script=checker)
    assert live.value() == pytest.approx(f1_score([1, 1, 0, 1, 0], [1, 1, 0, 1, 1], average="macro"))
    assert (live.value(category=CODE), live.value(category=RUN)) == pytest.approx((1, 1 / 3))
    assert len(live.requests) == 5
    for request in live.requests:
        assert "On flight." in request.text
        assert "private" not in request.text and "expert's note" not in request.text
    for path in (example, FOLDER, FOLDER / "grading/expected_result.json"):
        assert bench("judgeeval", path, "--predictions", "out").finding["metrics"] == live.finding["metrics"]
    (result,) = json.loads(Path("out/predictions.json").read_text())["results"]
    assert (result["example_id"], result["graded_task_tree"]["score"]) == (
        "kites/0",
        pytest.approx((2 / 3 + 1) / 2),
    )
    assert "expert's note" not in str(result)


def test_a_writer_picks_the_files_from_the_listing_only(bench, example):
    ran = bench("judgeeval", example, "--writer", "openai/picker", script=checker)
    grading = [request.text for request in ran.requests if request.model == "scripted"]
    assert len(grading) == 5
    assert all(
        "HAS-kite" in text and "HAS-winch" not in text and "expert's note" not in text for text in grading
    )


def test_a_sample_of_leaves_reads_back_and_a_missing_verdict_is_left_out(bench, example):
    live = bench(
        "judgeeval",
        example,
        "--sample",
        4,
        "--out",
        "out",
        script=lambda r: checker(r) if r.number else "Hmm.",
    )
    assert (len(live.requests), live.metric()["n"], live.value("missing")) == (4, 3, 1)
    assert bench("judgeeval", example, "--predictions", "out").metric() == live.metric()


def test_a_spent_budget_leaves_the_unasked_out(bench, example):
    ran = bench("judgeeval", example, "--max-calls", 3, script=checker, status=3)
    assert (ran.metric()["n"], ran.value("not_asked"), ran.value("missing")) == (3, 2, 0)


def test_links_binary_files_and_huge_files(example):
    folder = FOLDER / "submission"
    Path("outside").mkdir()
    Path("outside/notes.txt").write_text("beyond the folder")
    (folder / "link.txt").symlink_to(Path("outside/notes.txt").resolve())
    (folder / "linked").symlink_to(Path("outside").resolve())
    (folder / "weights.bin").write_bytes(bytes(range(256)))
    (folder / "huge.log").write_text("step\n" * 1_000_000 + "final zephyr accuracy 0.9")
    submission = Submission(folder)
    assert submission.left_out == {"links": 2, "binary or unreadable": 1}
    chosen = submission.select_files("The zephyr accuracy is logged.", about_a_run=False)
    shown = submission.render(chosen, "The zephyr accuracy is logged.")
    assert chosen[0] == "huge.log"
    assert "zephyr accuracy 0.9" in shown and "weights.bin" in shown
    assert len(shown) < 15_000
    assert "beyond the folder" not in str(submission.texts)


def test_a_submission_that_is_absent_or_a_link_is_refused(bench, example):
    shutil.move(FOLDER / "submission", "elsewhere")
    assert "no such folder" in bench("judgeeval", example, script=checker, status=2)
    (FOLDER / "submission").symlink_to(Path("elsewhere").resolve())
    assert "is a link" in bench("judgeeval", example, script=checker, status=2)


def test_a_simulated_judge_on_a_real_tree_scores_as_sklearn_does(bench, data):
    tree = json.loads((data / "paperbench/rice/expected_result.json").read_text(encoding="utf-8"))
    rng, rows, nodes = random.Random(0), [], [tree]
    while nodes:
        leaf = nodes.pop()
        nodes += leaf["sub_tasks"]
        if not leaf["sub_tasks"]:
            label = leaf["score"]
            leaf.update(score=label if rng.random() < 0.8 else 1 - label, valid_score=rng.random() > 0.05)
            rows += [(leaf["task_category"], label, leaf["score"])] * leaf["valid_score"]
    ran = bench("judgeeval", data / "paperbench", "--predictions", write("graded.json", tree))
    assert ran.metric()["n"] + ran.value("missing") == 361
    for category in (None, CODE, RUN, "Result Analysis"):
        _, labels, predicted = zip(*(row for row in rows if category in (None, row[0])), strict=True)
        where = {"category": category} if category else {}
        assert ran.value(**where) == pytest.approx(f1_score(labels, predicted, average="macro"))

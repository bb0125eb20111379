import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import pearsonr, spearmanr

from benchmarks import rubric_matchers
from tests.conftest import absent
from tests.rubrics.helpers import listing, metric, only, value
from tests.server import Raw, Server
from voirdire import InputError
from voirdire.commands.rubric import matching
from voirdire.commands.rubric.matching import ItemCriteria, Matching
from voirdire.commands.rubric.overlap import overlap
from voirdire.formats.loading import read_rubric
from voirdire.judges import Answer
from voirdire.table.rubric import Criterion

HUMAN = """- Offers a full refund (+3)
- Apologises for the late delivery
- Gives the tracking number
- Stays calm"""
WRITTEN = "- The reply offers a refund\n- Apologises that the delivery was late\n- Uses emoji\n"


@pytest.fixture
def compare(cli, put):
    files = put("written.md", WRITTEN), put("human.md", HUMAN)
    return lambda *flags: cli("rubric", "compare", *files, "--json", *flags)


@pytest.fixture(scope="module")
def minilm():
    try:
        matching.encode(matching.MINILM, ["a"])
    except InputError as error:
        absent(str(error))


def rates(finding, **where):
    return [value(finding, name, **where) for name in ("recall", "precision", "hallucination", "f1")]


def test_rates_and_listings(compare):
    finding = only(compare("--out", "report"))
    assert finding["check"] == "rubric_match"
    assert rates(finding) == pytest.approx([1 / 2, 2 / 3, 1 / 3, 4 / 7])
    assert [row["criterion"] for row in listing(finding, "Missed")] == [
        "Gives the tracking number",
        "Stays calm",
    ]
    assert [row["criterion"] for row in listing(finding, "Invented")] == ["Uses emoji"]
    assert value(finding, "mean_importance", rubric="reference") == 1.5
    assert "resample its criteria" in finding["notes"][1]
    assert "Uses emoji" in Path("report/report.html").read_text(encoding="utf-8")


def test_the_curve_passes_through_the_figure(compare):
    curve = next(f for f in only(compare())["figures"] if f["kind"] == "chart")["series"][0]["points"]
    assert (
        next(p["y"] for p in curve if p["x"] == 0.9)
        == value(only(compare("--similarity", 0.9)), "f1")
        < 4 / 7
    )


def test_ceiling_and_gate(compare):
    assert rates(only(compare("--ceiling", "human.md")), rubric="ceiling") == [1, 1, 0, 1]
    assert compare("--threshold", "rubric_match=0.99", "--fail-on", "fail").status == 1
    assert compare("--fail-on", "fail").status == 2


def test_chinese(cli, put):
    ours = put("a.txt", "回答说明了退款需要三个工作日\n回答使用了表情符号\n")
    theirs = put("b.txt", "明确指出退款将在三个工作日内到账\n回答说明了快递的单号\n")
    assert rates(only(cli("rubric", "compare", ours, theirs, "--json"))) == [0.5] * 4


def test_criteria_match_only_within_their_item(cli, put):
    ours = put("a.csv", "item,criterion\n1,Names Paris\n2,Names Rome\n3,Names Oslo\n")
    ran = cli(
        "rubric", "compare", ours, put("b.csv", "item,criterion\n1,Names Paris\n2,Gives Oslo\n"), "--json"
    )
    assert rates(only(ran)) == [0.5] * 4
    assert "Left out 1 item of a.csv" in ran.json["warnings"][0]
    assert "none in common" in cli("rubric", "compare", ours, put("c.csv", "item,criterion\n9,x y\n")).err


def test_a_match_that_may_be_opposite_is_marked(cli, put):
    ran = cli(
        "rubric", "compare", put("a.txt", "Does not name the drug"), put("b.txt", "Names the drug"), "--json"
    )
    assert listing(only(ran), "Matched")[0]["check"] == "may be opposite"


def test_paperbench_rubrics(cli, data, put):
    rice, other = (
        data / "paperbench" / name / "rubric.json" for name in ("rice", "semantic-self-consistency")
    )
    half = put("half.json", json.dumps([line.text for line in read_rubric(rice).criteria[::2]]))
    same, foreign, halved = (
        only(cli("rubric", "compare", path, rice, "--json")) for path in (rice, other, half)
    )
    assert value(same, "f1") == 1 > metric(same, "f1")["low"]
    assert value(foreign, "f1") < 0.2
    assert rates(halved)[:2] == pytest.approx([181 / 361, 1])


def test_intervals_cover_where_items_differ():
    rng, covered = np.random.default_rng(0), 0
    blank = Matching.of(ItemCriteria("x", [Criterion("a")], [Criterion("b")]), np.zeros((1, 1)), 0.5)
    for seed in range(150):
        items = [
            replace(
                blank,
                reference_score=1.0 * (rng.random(6) < p),
                generated_score=1.0 * (rng.random(9) < p / 2),
            )
            for p in rng.beta(3, 1, 20)
        ]
        f1 = overlap(items, seed)["f1"]
        covered += f1.low <= 0.5 <= f1.high  # recall 3/4 and precision 3/8
    assert 0.92 <= covered / 150 < 1


def test_embeddings_beat_words_on_held_out_paraphrases(minilm):
    assert rubric_matchers.tuned_threshold("embeddings") == matching.MINILM_THRESHOLD
    best_lexical = max(rubric_matchers.held_out("lexical", step / 20)["f1"] for step in range(1, 20))
    assert rubric_matchers.held_out("embeddings", matching.MINILM_THRESHOLD)["f1"] > best_lexical + 0.1


def test_embeddings_find_a_paraphrase_that_words_miss(minilm, cli, put):
    files = put("a.txt", "The dish is vegetarian."), put("b.txt", "The recipe contains no meat.")
    found = [
        only(cli("rubric", "compare", *files, "--matcher", m, "--json")) for m in ("lexical", "embeddings")
    ]
    assert [value(finding, "f1") for finding in found] == [0, 1]


def test_a_missing_extra_or_folder_is_named(compare, monkeypatch):
    monkeypatch.setattr(matching, "find_spec", lambda _: True)
    assert "not a folder with model.onnx" in compare("--embeddings", "./nowhere").err
    monkeypatch.setattr(matching, "find_spec", lambda _: None)
    assert 'pip install ".[embeddings]"' in compare("--matcher", "embeddings").err


def test_an_embeddings_endpoint(compare):
    def embed(request):
        texts = enumerate(request.body["input"])
        rows = [
            {"index": index, "embedding": [float("refund" in t), *np.eye(9)[index] / 9]} for index, t in texts
        ]
        return Raw(200, {"data": rows, "usage": {"prompt_tokens": 1}})

    with Server(embed) as server:
        finding = only(compare("--embeddings", "openai/embedder", "--base-url", server.url))
    assert rates(finding)[:2] == pytest.approx([1 / 4, 1 / 3])


def test_a_model_matches_block_by_block():
    def ask(prompts):
        blocks = [[re.findall(rf"(\d+)\. {side} (\d+)", p.messages[1][1]) for side in "gr"] for p in prompts]
        return [
            Answer(json.dumps({"matches": [[g, r] for g, a in gs for r, b in rs if a == b]}))
            for gs, rs in blocks
        ]

    pairing = ItemCriteria(
        None, [Criterion(f"g {n}") for n in range(30, 120)], [Criterion(f"r {n}") for n in range(60)]
    )
    (found,) = matching.match_by_model([pairing], ask)
    assert found.reference_nearest[found.reference_score == 1].tolist() == list(range(30))


@pytest.mark.parametrize("reply", ["They look alike.", '{"matches": [{"first": 9, "second": 1}]}'])
def test_an_unusable_matching_is_not_a_score_of_zero(compare, reply):
    with Server(reply) as server:
        ran = compare("--matcher", "model", "--writer", "openai/m", "--base-url", server.url)
    assert (ran.status, ran.json["findings"][0]["status"]) == (3, "skipped")


@pytest.fixture
def extrinsic(cli, put):
    """A simulated judge: a criterion is met where the response holds its last word."""
    put("judge.py", "def grade(case):\n    return case.criterion.split()[-1] in case.response\n")
    responses = {"good": "ant bee", "wordy": "cat dog", "mixed": "ant cat dog"}
    rows = [
        f"{item},{system},{text},Old line,met" for item in range(12) for system, text in responses.items()
    ]
    put("responses.csv", "item,system,response,criterion,verdict\n" + "\n".join(rows))
    files = put("a.txt", "Says ant\nSays cat\nSays dog\n"), put("b.txt", "Says ant\nSays bee\n")
    flags = ("--responses", "responses.csv", "--judge", "judge.py:grade", "--json")
    return lambda *more: cli("rubric", "compare", *files, *flags, *more)


def test_the_extrinsic_test(extrinsic):
    finding = extrinsic("--ceiling", "b.txt").json["findings"][1]
    ours, theirs = [1 / 3, 2 / 3, 1], [1, 0, 1 / 2]
    assert value(finding, "pearson") == pytest.approx(pearsonr(ours, theirs)[0])
    assert value(finding, "spearman") == pytest.approx(spearmanr(ours, theirs)[0])
    assert value(finding, "generosity") == pytest.approx(1 / 6)
    assert value(finding, "rank_flip_rate") == pytest.approx(2 / 3)
    assert value(finding, "rank_changes") == 3
    assert value(finding, "pearson", rubric="ceiling") == pytest.approx(1)


def test_rubrics_that_agree_only_on_which_items_are_hard_differ_within_items(cli, put):
    put("judge.py", "def grade(case):\n    return case.criterion.split()[-1] in case.response\n")
    words = ["ant bee", "ant dog", "cat dog"]
    rows = [
        f"{item},s{n},{text}{' elk fox gnu' * (item % 2)}"
        for item in range(8)
        for n, text in enumerate(words)
    ]
    put("responses.csv", "item,system,response\n" + "\n".join(rows))
    files = [
        put(name, "".join(f"Says {word}\n" for word in f"{own} elk fox gnu".split()))
        for name, own in (("a.txt", "ant bee"), ("b.txt", "cat dog"))
    ]
    ran = cli(
        "rubric", "compare", *files, "--responses", "responses.csv", "--judge", "judge.py:grade", "--json"
    )
    finding = ran.json["findings"][1]
    assert value(finding, "pearson") > 0.5
    assert [value(finding, f"{name}_within_item") for name in ("spearman", "pearson")] == pytest.approx(
        [-1, -1]
    )
    assert "Within an item the two orders match at -1.00" in finding["summary"]


def test_a_dry_run_counts_the_grading(extrinsic):
    report = extrinsic("--dry-run").json
    assert (report["planned"]["calls"], len(report["findings"])) == (36 * 5, 1)


def test_a_spent_budget_keeps_the_responses_that_were_graded_whole(extrinsic):
    ran = extrinsic("--max-calls", 160)
    assert ran.status == 3
    assert metric(ran.json["findings"][1], "generosity")["n"] == 30
    assert value(ran.json["findings"][1], "generosity") == pytest.approx(1 / 6)

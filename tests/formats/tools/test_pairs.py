import csv
import json

import polars as pl
import pytest

from tests.formats.tools import examples
from tests.formats.tools.helpers import rows, write
from voirdire.errors import InputError
from voirdire.formats import load
from voirdire.options import ReadOptions


def test_arena_hard_v2_puts_the_baseline_on_side_a_and_mirrors_game_two():
    path = write("newcomer.jsonl", [examples.arena_v2()])
    case = ("veteran", "newcomer", "Question q1?", "An old answer to q1.", "A new answer to q1.")
    assert rows(path, "system_a", "system_b", "prompt", "response_a", "response_b") == [case] * 2
    assert rows(path, "order", "verdict", "rationale") == [
        ("ab", "b>>a", "My verdict: [[B>>A]]"),
        ("ba", "b", "My verdict: [[A>B]]"),
    ]


def test_arena_hard_recovers_the_answers_from_game_two_and_counts_the_failed_game():
    record = examples.arena_v2()
    record["games"][0] = None
    assert rows(write("a.jsonl", [record]), "response_a", "verdict", "error") == [
        ("An old answer to q1.", None, "missing"),
        ("An old answer to q1.", "b", None),
    ]


def test_arena_hard_folder_with_the_baselines_own_file():
    write("bench/question.jsonl", [{"uid": "q1", "prompt": "Question q1?"}])
    for model in ("newcomer", "veteran"):
        write(f"bench/model_judgment/gpt-4.1/{model}.jsonl", [examples.arena_v2(model=model)])
    assert set(rows("bench", "system_a", "system_b")) == {
        ("veteran", "newcomer"),
        ("veteran", "veteran (against itself)"),
    }


def test_a_judgment_that_was_appended_twice_is_a_second_trial():
    path = write("a.jsonl", [examples.arena_v2(), examples.arena_v2(scores=("A>B", "A>B"))])
    assert rows(path, "trial", "order", "verdict") == [
        (0, "ab", "b>>a"),
        (0, "ba", "b"),
        (1, "ab", "a"),
        (1, "ba", "b"),
    ]


def test_arena_hard_win_rates_match_the_published_ones(data):
    table = load(data / "arena-hard")
    assert (table.verdicts.height, table.verdicts["verdict"].null_count()) == (76_000, 1)
    games = pl.col("verdict").abs().replace({2.0: 3.0, 0.0: 1.0})
    won = games * (1 - pl.col("verdict").sign()) / 2
    rates = table.attach(table.verdicts, "system_b").group_by("system_b").agg(100 * won.sum() / games.sum())
    with (data / "arena-hard" / "published.csv").open() as file:
        published = {row["model"]: float(row["score"]) for row in csv.DictReader(file)}
    published |= {"claude-3.7-sonnet": 50.65, "o4-mini-high": 74.59}
    assert dict(rates.rows()) == pytest.approx(published, abs=0.01)


def test_arena_hard_texts_are_recovered_from_translated_marks(data):
    path = data / "arena-hard" / "with_text.jsonl"
    cases = {case["item"]: case for case in load(path).cases.iter_rows(named=True)}
    assert len(cases) == 14
    for record in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        case, swapped = cases[record["question_id"]], record["games"][1]["user_prompt"]
        assert f"A|>\n{case['response_b']}\n<|" in swapped
        assert f"B|>\n{case['response_a']}\n<|" in swapped
        assert f"|>\n{case['prompt']}\n\n<|" in swapped


def test_fastchat_winners_name_the_model_in_both_games(data):
    table = load(data / "fastchat" / "pairwise.jsonl")
    both = table.verdicts.group_by("case").agg(pl.col("verdict").sum())
    assert (table.cases.height, both["verdict"].to_list().count(2), both["verdict"].to_list().count(-2)) == (
        80,
        56,
        12,
    )


def test_fastchat_second_turn_is_a_chat_and_a_failed_call_is_null():
    path = write("pair.jsonl", [examples.FASTCHAT_PAIR])
    assert rows(path, "prompt", "response_id", "verdict", "error") == [
        ("Name a bird.", "2", "b", None),
        ("Name a bird.", "2", None, "failed"),
    ]
    chat = json.loads(load(path).cases["response_b"][0])
    assert [tuple(m.values()) for m in chat] == [
        ("assistant", "rook"),
        ("user", "Louder."),
        ("assistant", "ROOK"),
    ]


def test_fastchat_single_ratings():
    path = write(
        "single.jsonl", [examples.fastchat_single(n, score) for n, score in enumerate((8.5, -1, 11))]
    )
    assert rows(path, "response", "scale", "verdict", "error") == [
        ("A wren, 0 times.", "1-10", "8.5", None),
        ("A wren, 1 times.", "1-10", None, "unreadable"),
        ("A wren, 2 times.", "1-10", None, "out_of_scale: 11"),
    ]


def test_fastchat_prompts_that_overlap_are_two_judges():
    other = examples.fastchat_single() | {"judge": ["gpt-4", "strict"]}
    assert load(write("s.jsonl", [examples.fastchat_single(), other])).judges == [
        "gpt-4 (single-v1)",
        "gpt-4 (strict)",
    ]


@pytest.mark.parametrize("as_labels", [True, False])
def test_mt_bench_vote_accuracy(data, as_labels):
    gpt4, human = data / "mt-bench" / "gpt4.csv", data / "mt-bench" / "human.csv"
    table = load(gpt4, ReadOptions(labels=[human])) if as_labels else load([gpt4, human])
    assert table.judges == ["gpt4_pair"]
    votes = table.attach(table.verdicts.join(table.labels, on="case"), "response_id").filter(response_id="1")
    decisive = votes.filter(pl.col("verdict") != 0, pl.col("label") != 0)
    agreement = [(part["verdict"] == part["label"]).mean() for part in (votes, decisive)]
    assert agreement == pytest.approx([0.668, 0.858], abs=0.0005)


def test_a_voters_repeated_and_mirrored_votes():
    votes = [
        examples.vote("x", "y", "model_a", "expert_1"),
        examples.vote("y", "x", "model_b", "expert_1"),
        examples.vote("y", "x", "model_a", "expert_1"),
        examples.vote("y", "x", "tie (bothbad)", "expert_2"),
    ]
    table = load(write("votes.jsonl", votes))
    assert table.labels.select("annotator", "label").rows() == [
        ("expert_1", 1),
        ("expert_1 (vote 2)", -1),
        ("expert_2", 0),
    ]
    assert sum("same voter" in note for note in table.notes) == 2


def test_a_models_mirrored_votes_are_the_two_orders():
    votes = [examples.vote(a, b, "model_a", ["gpt-4", "pair"]) for a, b in ("xy", "yx")]
    assert rows(write("votes.jsonl", votes), "system_a", "order", "verdict") == [
        ("x", "ab", "a"),
        ("x", "ba", "b"),
    ]


def test_a_vote_on_turn_one_holds_only_that_turn():
    chat = [
        {"role": role, "content": text} for role, text in zip(["user", "assistant"] * 2, "1234", strict=True)
    ]
    record = examples.vote("x", "y", "tie", "expert_1") | {"conversation_a": chat, "conversation_b": chat}
    assert rows(write("votes.jsonl", [record]), "prompt", "response_a") == [("1", "2")]


def test_votes_in_parquet_and_in_csv_with_semicolons():
    chat = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
    votes = pl.DataFrame([examples.vote("x", "y", "model_b", "expert_1") | {"conversation_a": chat}])
    votes.write_parquet("votes.parquet")
    votes.drop("conversation_a").write_csv("votes.csv", separator=";")
    assert rows("votes.parquet", "annotator", "label", "response_a") == [("expert_1", "b", "Hello.")]
    assert rows("votes.csv", "annotator", "label") == [("expert_1", "b")]


def test_an_unknown_human_vote_is_an_error():
    with pytest.raises(InputError, match=r'votes\.jsonl, row 1: winner "both"'):
        load(write("votes.jsonl", [examples.vote("x", "y", "both", "expert_1")]))


def test_alpaca_eval_win_rate_is_the_mean_preference_less_one():
    preferences = [1.0, 2.0, 1.5, 1.9999, 1.25]
    records = [examples.alpaca(n, p) for n, p in enumerate([*preferences, None, -1])]
    table = load(write("annotations.json", records))
    assert table.verdicts["error"].drop_nulls().to_list() == ["missing", "out_of_scale: -1"]
    assert (1 - table.verdicts["verdict"].mean()) / 2 == pytest.approx(sum(preferences) / 5 - 1)
    assert (table.judges, table.cases["system_b"][0]) == (["weighted_judge"], "newcomer")


def test_judgebench_pairs_and_their_categories(data):
    table = load(next((data / "judgebench").glob("*.jsonl")))
    assert (table.labels.height, table.judges) == (350, [])
    assert dict(table.cases["category"].value_counts().rows()) == {
        "knowledge": 154,
        "reasoning": 98,
        "math": 56,
        "coding": 42,
    }


@pytest.mark.parametrize(
    ("judge", "accuracy", "nulls"), [("o1-mini", 0.6571, 0), ("haiku", 0.3222, 13), ("Skywork", 0.6429, 0)]
)
def test_judgebench_outputs(data, judge, accuracy, nulls):
    table = load(next((data / "judgebench" / "outputs").glob(f"*{judge}*")))
    points = table.graded(table.judges[0]).group_by("case").agg((pl.col("verdict") * pl.col("label")).sum())
    assert (points["verdict"] > 0).mean() == pytest.approx(accuracy, abs=0.00005)
    assert table.verdicts["verdict"].null_count() == nulls
    assert table.verdicts["trial"].max() == 0


def test_judgebench_position_figures(data):
    verdicts = load(next((data / "judgebench" / "outputs").glob("*o1-mini*"))).verdicts
    assert verdicts.group_by("case").agg(pl.col("verdict").n_unique())["verdict"].to_list().count(1) == 240
    for_first = verdicts.select(pl.col("verdict") * pl.col("order").replace_strict({"ab": 1, "ba": -1}))[
        "verdict"
    ]
    assert ((for_first > 0).sum(), (for_first != 0).sum()) == (367, 656)


def test_rubricbench_label_zero_is_a_and_domains_are_grouped():
    pairs = [examples.rubricbench_pair(1, 0, "MBPP"), examples.rubricbench_pair(2, 1, "Precise IF")]
    path = write("rubricbench_data.json", pairs)
    assert rows(path, "label", "category", "criterion") == [
        ("a", "code", pairs[0]["rubrics"]),
        ("b", "if", pairs[1]["rubrics"]),
    ]

"""The reward function, called as TRL calls it, and its log."""

import asyncio
import inspect
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

import voirdire
from voirdire import Grader, GradingError, InputError
from voirdire.formats.vocabulary import KNOWN, OUTCOMES, RESPONSE_LISTS
from voirdire.table.schema import COLUMNS

READ = {"scale", "response_a", "response_b", "completions"}
RUBRIC = [{"criterion": "a", "weight": 3}, "b", {"criterion": "x", "weight": -2}]


def letters(case):
    """Whether the response holds the criterion. On a "!" it fails, but only for the penalty."""
    if "!" in case.response and case.criterion == "x":
        raise ConnectionError("lost")
    return case.criterion in case.response


def trl(reward, prompts, completions, /, step=0, **columns):
    state = SimpleNamespace(global_step=step)
    ids = [[1]] * len(prompts)
    return reward(
        prompts=prompts, completions=completions, completion_ids=ids, trainer_state=state, **columns
    )


def test_a_failed_rollout_gets_the_mean_of_its_prompt(caplog):
    reward, metrics = Grader(letters, RUBRIC).reward_function(), {}
    prompts, completions = [*"ppqqprr"], ["ab", "x", "b", "ab!", "abx!", "!", "a!"]
    found = trl(reward, prompts, completions, log_metric=metrics.__setitem__, log_extra=print)
    assert found == [1, -0.5, 0.25, 0.25, 0.25, 0.25, 0.25] and {type(each) for each in found} == {float}
    assert trl(reward, [*"pppqq"], ["ab", "a", "!", "x", "!"]) == [1, 0.75, 0.875, -0.5, -0.5]
    assert (reward.failures, reward.rollouts, metrics) == (6, 12, {"voirdire/failure_rate": 4 / 7})
    assert "4 of 7 rollouts got no score" in caplog.text and "ConnectionError: lost" in caplog.text


def test_a_prompt_with_two_references_is_two_groups():
    reward = Grader(letters, RUBRIC).reward_function()
    assert trl(reward, ["p"] * 4, ["ab", "!", "b", "!"], reference=[*"1122"]) == [1, 1, 0.25, 0.25]


def test_on_failure_takes_a_number_or_raise():
    grader = Grader(letters, RUBRIC)
    assert trl(grader.reward_function(on_failure=0), ["p", "p"], ["ab", "ab!"]) == [1, 0]
    with pytest.raises(GradingError, match="1 of 2 rollouts"):
        trl(grader.reward_function(on_failure="raise"), ["p", "p"], ["ab", "ab!"])
    for bad in (None, "zero", float("nan")):
        with pytest.raises(InputError, match="on_failure"):
            grader.reward_function(on_failure=bad)


@pytest.mark.parametrize("on_failure", ["mean", 0])
def test_a_judge_that_starts_to_fail_late_stops_the_training(on_failure):
    reward = Grader(letters, ["x"]).reward_function(on_failure=on_failure)
    for _ in range(20):
        trl(reward, ["p"] * 10, ["!"] * 3 + ["x"] * 7)
    with pytest.raises(GradingError, match="failed on 51 of the last 100"):
        for _ in range(3):
            trl(reward, ["p"] * 10, ["!"] * 10)


def test_a_spent_budget_stops_the_training_and_is_logged():
    reward = Grader(letters, RUBRIC, max_calls=8).reward_function(log="log.jsonl")
    with pytest.raises(GradingError, match="budget is spent: max_calls=8"):
        trl(reward, ["p"] * 3, ["a", "b", "ab"])
    assert voirdire.load("log.jsonl").verdicts["verdict"].count() == 8


def test_rubrics_as_datasets_hand_them_over():
    padded = pa.array([[{"criterion": "a", "points": 3}, {"text": "b"}], [{"criterion": "c"}], [], None])
    rubrics = [
        *padded.to_pylist(),
        {"criterion": ["a", "c"], "weight": [1, 4]},
        json.dumps([{"criterion": "a", "weight": 1}, {"criterion": "c", "weight": 9}]),
        np.array(["a", "c"]),
        "a",
        float("nan"),
    ]
    assert rubrics[0][1] == {"criterion": None, "points": None, "text": "b"}
    reward = Grader(letters, ["a", "b", "c", "d", "e", "f", "g", "h"]).reward_function()
    found = trl(reward, ["p"] * 9, ["a"] * 9, rubric=rubrics)
    assert found == [0.75, 0, 0.125, 0.125, 0.2, 0.1, 0.5, 1, 0.125]


def test_conversations_references_and_other_columns_reach_the_judge(caplog):
    seen = []
    prompt = [{"role": "user", "content": "When?", "name": None}]
    batch = ([prompt], [[{"role": "assistant", "content": "Friday"}]])
    trl(Grader(seen.append).reward_function(), *batch, solution=["Monday"], level=[3])
    assert 'columns={"reference": "solution"}' in caplog.text
    trl(Grader(seen.append, columns={"reference": "solution"}).reward_function(), *batch, solution=["Monday"])
    assert [(c.prompt, c.response, c.reference, c.extra) for c in seen] == [
        ("When?", "Friday", "", {"solution": "Monday", "level": "3"}),
        ("When?", "Friday", "Monday", {}),
    ]


def test_both_forms_have_a_name_and_survive_pickling():
    grader = Grader(letters, RUBRIC)
    forms = grader.reward_function(name="tone"), grader.areward_function(name="tone", log="log.jsonl")
    plain, awaited = pickle.loads(pickle.dumps(forms))
    assert [inspect.iscoroutinefunction(each) for each in (plain, awaited)] == [False, True]
    assert plain.__name__ == awaited.__name__ == "tone"
    assert list(inspect.signature(awaited).parameters) == ["prompts", "completions", "columns"]
    assert asyncio.run(trl(awaited, ["p"], ["a"])) == trl(plain, ["p"], ["a"]) == [0.75]


def test_audit_reads_the_log_and_groups_by_prompt_and_step(cli):
    odd = {name: ["1", "0", "1", "1"] for name in ("score", "answer", "human", "id", "label", "model_size")}

    def worker(step):
        """Each has a reward of its own, as processes and restarts do. A group ties on the even steps."""
        reward = Grader(letters, RUBRIC).reward_function(log="out/log.jsonl")
        one = ["a", "a"] if step == 0 else ["b", "b"] if step == 2 else ["ab", "x\u2028\n"]
        return trl(reward, ["p", "p", [{"role": "user", "content": "q"}], "r"], [*one, "!", ""], step, **odd)

    with ThreadPoolExecutor() as pool:
        rewards = list(pool.map(worker, range(4)))
    report = cli("audit", "out/log.jsonl", "--json").json
    assert report["warnings"] == []
    finding = voirdire.Report.model_validate(report).finding("reward")
    assert (finding.get("tied_group_rate").value, finding.get("tied_group_rate").n) == (0.5, 4)
    table = voirdire.load("out/log.jsonl")
    assert table.judges == ["letters"] and table.labels.is_empty()
    assert "response_a" not in Path("out/log.jsonl").read_text()
    assert sorted(table.cases["step"].unique()) == ["0", "1", "2", "3"]
    logged = table.scores().filter(nulls=0)["score"]
    assert sorted(logged) == sorted(each for step in rewards for each in (*step[:2], step[3]))
    # The same judge, live, knows the verdicts for its own and asks only for those that failed.
    assert voirdire.grade("out/log.jsonl", letters).usage.calls == 4


@pytest.mark.parametrize("cells", [["1", "0"], ["Some words.", "Other words."], [["a", "b"], {"c": 1}]])
def test_no_column_of_the_dataset_gains_a_meaning_in_the_log(cells):
    names = (KNOWN | OUTCOMES | RESPONSE_LISTS | {"Label", "true_label", "gpt4_score", "confidence"}) - READ
    grader = Grader(letters, ["a"], columns={"item": "none", "reference": "none", "rubric": "none"})
    trl(
        grader.reward_function(log="log.jsonl"), ["p", "p"], ["a", "b"], **dict.fromkeys(sorted(names), cells)
    )
    table = voirdire.load("log.jsonl")
    given = [column for column in table.to_polars().columns if column in (*COLUMNS, "confidence")]
    assert given == ["item", "response_id", "prompt", "response", "criterion", "scale", "judge", "verdict"]
    assert table.verdicts["verdict"].to_list() == [1, 0] and {"answer", "task"} <= set(table.extras)


@pytest.mark.parametrize(("cut", "kept"), [(1, 2), (40, 1), (10**6, 0)])
def test_a_restart_mends_a_line_that_was_cut_off(cut, kept):
    log = Path("log.jsonl")
    trl(Grader(letters, ["a"]).reward_function(log=log), ["p", "p"], ["a", "b" * 100_000])
    log.write_bytes(log.read_bytes()[:-cut] or b'{"it')
    trl(Grader(letters, ["a"]).reward_function(log=log), ["p"], ["a"])
    assert voirdire.load(log).cases.height == kept + 1


def test_the_log_never_spoils_another_file():
    for text in ('{"item":1,"prompt":"mine"}\n', '{"item":1,"prompt":"mine"}', "notes"):
        Path("data.jsonl").write_text(text)
        with pytest.raises(InputError, match="other than rollouts"):
            Grader(letters).reward_function(log="data.jsonl")
        assert Path("data.jsonl").read_text() == text
    for path, message in (("log.csv", "End its name"), ("data.jsonl/log.jsonl", "cannot be written")):
        with pytest.raises(InputError, match=message):
            Grader(letters).reward_function(log=path)

import re
import tomllib
import zlib
from pathlib import Path

import polars as pl
import pytest

from tests.server import Server

FUNCTIONS = '''
from pathlib import Path
from random import Random

def noisy(name, error):
    """A simulated judge. The truth is in the response, and every call leaves a line."""
    def grade(case):
        with Path(__file__).with_name("calls.log").open("a") as log:
            log.write(f"{name} {case.response}\\n")
        wrong = Random(name + case.response).random() < error
        return ("good" in case.response) != wrong
    grade.__name__ = name
    return grade

first, second, third = (noisy(name, 0.22) for name in ("first", "second", "third"))

def longer(case):
    return "a" if len(case.response_a) > len(case.response_b) else "b"

def always_first(case):
    return "a"

def mark(case):
    return int(case.response[0])

def middle(case):
    return 3
'''


def write_data(items, criteria=("is right",)):
    rows = [
        {
            "item": item,
            "prompt": f"Task {item}",
            "response": f"[{word} {item}]",
            "criterion": criterion,
            "label": word == "good",
        }
        for item in range(items)
        for word in ["good" if item % 2 else "poor"]
        for criterion in criteria
    ]
    pl.DataFrame(rows).write_csv("data.csv")
    Path("judges.py").write_text(FUNCTIONS)


def script(right):
    """A simulated model that knows the truth when `right(request)`, and otherwise guesses."""

    def reply(request):
        word, item = re.findall(r"\[(good|poor) (\d+)\]", request.text)[-1]
        met = word == "good" if right(request) else zlib.crc32(item.encode()) % 3 == 0
        numbers = re.findall(r"^Verdict( \d+): <", request.text, re.MULTILINE) or [""]
        return "\n".join(f"Verdict{number}: {'met' if met else 'unmet'}" for number in numbers)

    return reply


def written(name="judge.toml"):
    return tomllib.loads(Path("voirdire-tune", name).read_text())


def tried(ran):
    return [row[0] for row in ran.json["findings"][0]["figures"][1]["rows"]]


def test_the_better_style_wins_and_a_second_run_is_free(cli):
    write_data(50)
    with Server(script(lambda request: "explicit and complete" in request.text)) as server:
        flags = ["data.csv", "--judge", "openai/m", "--base-url", server.url, "--json"]
        planned = cli("tune", *flags, "--dry-run")
        assert (planned.status, server.requests, Path("voirdire-tune").exists()) == (0, [], False)
        ran = cli("tune", *flags)
        again = cli("tune", *flags)
        assert ran.json["usage"]["calls"] == len(server.requests)
        assert ran.json["usage"]["calls"] == pytest.approx(planned.json["planned"]["calls"], rel=0.25)
    assert (ran.json["findings"][0]["status"], written()["style"], "votes" in written()) == (
        "pass",
        "strict",
        False,
    )
    assert (again.json["usage"]["calls"], again.json["findings"]) == (0, ran.json["findings"])
    shots = [
        re.findall(r"\[\w+ (\d+)\]", request.text)
        for request in server.requests
        if "Example 1" in request.text
    ]
    graded = {re.findall(r"\[\w+ (\d+)\]", request.text)[-1] for request in server.requests}
    assert shots
    assert all(len(shown) == 5 and not graded & set(shown[:-1]) for shown in shots)


def test_a_cheaper_set_up_that_is_accurate_enough_is_pointed_out(cli):
    write_data(50, ("is right", "is complete", "is clear"))
    with Server(script(lambda request: True)) as server:
        Path("mine.toml").write_text(
            f'model = "openai/m"\nbase_url = "{server.url}"\nprice = {{input = 1, output = 1}}'
        )
        ran = cli("tune", "data.csv", "--judge", "mine.toml", "--vary", "batch", "--json")
    best, cheaper = ran.json["findings"]
    assert best["summary"].startswith("Nothing is really better")
    assert best["figures"][0]["x_axis"] == "dollars for 1,000 verdicts"
    assert (cheaper["status"], written("cheaper.toml")["criteria_per_call"]) == ("pass", "all")
    assert "criteria_per_call" not in written()


def test_the_users_own_prompt_is_never_replaced(cli):
    write_data(20, ("is right", "is clear"))
    with Server(script(lambda request: False)) as server:
        template = 'template = "MINE {{ response }} {{ criterion }}"'
        Path("mine.toml").write_text(
            f'name = "mine"\nmodel = "openai/m"\nbase_url = "{server.url}"\n{template}'
        )
        ran = cli("tune", "data.csv", "--judge", "mine.toml", "--json")
    assert {request.text[:4] for request in server.requests} == {"MINE"}
    assert tried(ran) == ["mine (today)", "mine, 3 votes", "mine, 5 votes"]


def test_a_cascade_asks_the_dear_judge_only_in_doubt(cli):
    write_data(50)
    hard = re.compile(r"\d*[12]\]")

    def reply(request):
        unsure = request.model == "small" and hard.search(request.text)
        return "Cannot say." if unsure else script(lambda _: True)(request)

    with Server(reply) as server:
        for name, price in (("large", 50), ("small", 1)):
            keys = f'name = "{name}"\nmodel = "openai/{name}"\nbase_url = "{server.url}"'
            Path(f"{name}.toml").write_text(f"{keys}\nprice = {{input = {price}, output = {price}}}")
        judges = ["--judge", "large.toml", "--judge", "small.toml"]
        ran = cli("tune", "data.csv", *judges, "--vary", "cascade", "--json")
    costs = {row[0]: row[-1] for row in ran.json["findings"][0]["figures"][1]["rows"]}
    assert 0.15 < costs["(small, 2 votes) then large"] / costs["large (today)"] < 0.35
    assert written("cheaper.toml")["combine"] == "cascade"


def test_a_panel_of_functions_repeats_no_call_and_its_file_works_from_another_folder(cli, monkeypatch):
    write_data(500)
    judges = [word for name in ("first", "second", "third") for word in ("--judge", f"judges.py:{name}")]
    ran = cli("tune", "data.csv", *judges, "--vary", "panel", "--json")
    calls = Path("calls.log").read_text().splitlines()
    assert len(calls) == len(set(calls)) == ran.json["usage"]["calls"]
    assert (ran.json["findings"][0]["status"], len(written()["members"])) == ("pass", 3)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    flags = ["../data.csv", "--judge", "../voirdire-tune/judge.toml", "--sample", 30]
    assert cli("grade", *flags, "--out", "graded.csv").status == 0
    assert pl.read_csv("graded.csv")["judge"].drop_nulls().unique().to_list() == [
        ran.json["findings"][0]["judge"]
    ]
    assert cli("audit", *flags, "--only", "agreement").status == 0


@pytest.mark.parametrize(
    ("columns", "today", "better"),
    [
        (
            {"response_a": ["long one", "x"], "response_b": ["y", "long two"], "label": ["a", "b"]},
            "always_first",
            "longer",
        ),
        ({"response": ["1 of 5", "2 of 5", "4 of 5", "5 of 5"], "label": [1, 2, 4, 5]}, "middle", "mark"),
    ],
    ids=["pairs", "numbers"],
)
def test_pairs_and_numbers(cli, columns, today, better):
    write_data(1)
    pl.concat([pl.DataFrame(columns)] * 20).with_row_index("item").write_csv("data.csv")
    ran = cli("tune", "data.csv", "--judge", f"judges.py:{today}", "--judge", f"judges.py:{better}", "--json")
    best = ran.json["findings"][0]
    assert (best["status"], best["judge"], best["metrics"][0]["value"]) == ("pass", better, pytest.approx(1))
    assert best["metrics"][0]["high"] <= (2 if "response" in columns else 1)


@pytest.mark.parametrize("calls", [0, 30, 70])
def test_a_spent_budget_keeps_todays_set_up_and_claims_nothing(cli, calls):
    write_data(50)
    judges = ["--judge", "judges.py:first", "--judge", "judges.py:second"]
    ran = cli("tune", "data.csv", *judges, "--vary", "none", "--max-calls", calls, "--json")
    assert (ran.status, ran.json["usage"]["calls"], ran.json["findings"][0]["status"]) == (
        3,
        calls,
        "inconclusive",
    )
    assert written()["function"].endswith("judges.py:first")


def test_a_judge_file_of_the_users_is_not_overwritten(cli):
    write_data(20)
    Path("judge.toml").write_text('function = "judges.py:first"')
    ran = cli("tune", "data.csv", "--judge", "judge.toml", "--out", ".")
    assert (ran.status, "would be overwritten" in ran.err, Path("calls.log").exists()) == (2, True, False)
    assert "none" in cli("tune", "data.csv", "--vary", "colour").err


def test_a_judge_file_that_was_edited_is_not_overwritten(cli):
    write_data(20)
    flags = ["tune", "data.csv", "--judge", "judges.py:first", "--vary", "none"]
    assert (cli(*flags).status, cli(*flags).status) == (0, 0)
    with Path("voirdire-tune/judge.toml").open("a") as file:
        file.write("votes = 3\n")
    assert (cli(*flags).status, written()["votes"]) == (2, 3)


def test_out_may_name_the_winners_file(cli):
    write_data(30)
    judges = ["--judge", "judges.py:first", "--judge", "judges.py:second"]
    best = cli("tune", "data.csv", *judges, "--out", "sub/best.toml", "--json").json["findings"][0]
    assert ("sub/best.toml" in best["advice"], best["threshold"], best["good"]) == (True, 0, "above")
    assert 'class="gauge' in Path("voirdire-tune/report.html").read_text()
    assert not Path("voirdire-tune/judge.toml").exists()
    assert cli("grade", "data.csv", "--judge", "sub/best.toml", "--out", "graded.csv").status == 0

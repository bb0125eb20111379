"""Each `tune` command that a finding advises runs as printed, and mends it. Every judge is simulated."""

import re
import shlex
from pathlib import Path

import polars as pl
import pytest

import voirdire
from tests.server import Server
from tests.tune.test_fitting import chance, with_logprobs
from tests.tune.test_live import write_data

# Wrong on each response the first two times that it sees it.
SHAKY = """
from pathlib import Path

def grade(case):
    seen = Path(case.response.strip("[]"))
    with seen.open("a") as calls:
        calls.write(".")
        calls.flush()
        return ("good" in case.response) != (calls.tell() <= 2)
"""


def advised(cli, *flags, check="agreement"):
    findings = cli("audit", "data.csv", *flags, "--only", check, "--json").json["findings"]
    return next(finding["command"] for finding in findings if finding["status"] == "fail")


def mends(cli, command):
    assert command.startswith("voirdire tune")
    return cli(*shlex.split(command)[1:], "--json").json["findings"][0]["status"] == "pass"


@pytest.mark.parametrize("judge", ["openai/m", "mine.toml", "shaky.py:grade"])
def test_a_live_judge_that_disagrees(cli, judge):
    write_data(24)
    Path("mine.toml").write_text('model = "openai/m"\ntemplate = "Good? {{ response }}"')
    Path("shaky.py").write_text(SHAKY)
    with Server(with_logprobs) as server:
        assert mends(cli, advised(cli, "--judge", judge, "--base-url", server.url))


def test_a_recorded_judge_that_disagrees(cli):
    write_data(24)
    rows = pl.read_csv("data.csv").with_columns(judge=pl.lit("mine"), verdict=True)
    pl.concat([rows.with_columns(judge=pl.lit("other"), verdict="label"), rows]).write_csv("data.csv")
    assert mends(cli, advised(cli))
    rows.with_columns(confidence=pl.Series(map(chance, rows["response"]))).write_csv("data.csv")
    tuned = voirdire.tune("data.csv").findings[0]
    assert (tuned.status, eval(str(tuned.next_step)).finding("agreement").get().value) == ("pass", 1)


def test_tune_is_not_advised_where_it_has_nothing():
    write_data(24)
    steady = voirdire.audit("data.csv", lambda case: True, only="agreement", trials=2, store=None)
    assert (steady.findings[0].status, steady.findings[0].next_step) == ("fail", None)
    # A rank correlation, which tune goes by, cannot see that every score is too high.
    marks = pl.DataFrame({"response": map(str, range(40)), "label": [1, 2, 3, 4] * 10})
    high = voirdire.audit(marks.with_columns(verdict=pl.col("label") + 6), scale="1-10", only="agreement")
    assert ("too high" in high.findings[0].summary, high.findings[0].next_step) == (True, None)


def test_a_failed_probe_is_sent_to_a_rewrite_of_the_prompt(cli):
    write_data(30)

    def reply(request):
        if not re.search("<criterion", request.text) or len(request.text) > 3000:
            return "```\nBe careful.\n```"
        return "Verdict: met"

    with Server(reply) as server:
        command = advised(cli, "--judge", "openai/m", "--base-url", server.url, check="blind")
        assert command.endswith("--vary prompt --only blind --writer openai/m")
        assert cli(*shlex.split(command)[1:], "--dry-run").status == 0


def test_a_judge_that_tune_wrote_is_tuned_into_another_folder(cli):
    write_data(24)
    Path("voirdire-tune").mkdir()
    Path("voirdire-tune/judge.toml").write_text('model = "openai/m"\ntemplate = "Good? {{ response }}"')
    with Server(with_logprobs) as server:
        command = advised(cli, "--judge", "voirdire-tune/judge.toml", "--base-url", server.url)
        assert mends(cli, command) and Path("voirdire-tune-2/judge.toml").exists()

import logging
from functools import partial

import pytest

from tests.judges.batch_server import BatchServer, rows
from tests.judges.helpers import run, tasks, toml, truth
from tests.server import Server, error
from voirdire.cli import flags
from voirdire.options import Options

KEY = "sk-private-0123456789"
TRACE = (
    "m refused temperature, so it was dropped.",
    "m: attempt 1 failed (HTTP 429: slow down, Bearer [key]). Retrying after a wait of 0.05 s.",
    "Stopping: m: the key was refused",
)


@pytest.fixture(autouse=True)
def quick_with_a_key(monkeypatch):
    monkeypatch.setenv("VOIRDIRE_API_KEY", KEY)
    monkeypatch.setattr(flags, "Options", partial(Options, backoff=0.001))


def troubled(request):
    heard = request.headers["authorization"]
    return [
        error(400, "temperature is not supported"),
        error(429, f"slow down, {heard}", {"Retry-After": 0.05}),
        truth(request),
        error(401, heard),
    ][request.number]


def test_retries_changed_parameters_and_stops_are_logged_below_warning(caplog, capsys):
    with Server(troubled) as server, caplog.at_level(logging.DEBUG, "voirdire"):
        run("m", tasks(2), server, concurrency=1)
    assert [line for line in TRACE if line not in caplog.text] == [] and KEY not in caplog.text
    assert {record.levelname for record in caplog.records} == {"DEBUG", "INFO"}
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("verbose", [["-v"], []])
def test_only_v_prints_the_log(cli, verbose):
    with Server(troubled) as server:
        given = ["--judge", "m", "--base-url", server.url, "--concurrency", 1, "--out", "out.jsonl"]
        ran = cli("grade", rows(2), *given, *verbose)
    assert [line in ran.err for line in TRACE] == [bool(verbose)] * 3
    assert ran.status == 3 and KEY not in ran.out + ran.err


@pytest.mark.parametrize("login", ["me:private-password", "private-token"])
def test_credentials_in_a_url_are_not_logged(caplog, login):
    def echo(request):
        return error(500, f"{request.path} {login}")

    with Server(echo) as server, caplog.at_level(logging.DEBUG, "voirdire"):
        url = server.url.replace("//", f"//{login}@") + "?key=private%2Fquery"
        run(toml(model="m", base_url=url), tasks(1), retries=1)
    assert all(words in caplog.text for words in (server.url, "Retrying", "Giving up", "key=[key]"))
    assert "private" not in caplog.text


@pytest.mark.parametrize("verbose", [["-v"], []])
def test_a_batchs_retries_polls_and_stop_are_logged(cli, verbose):
    with BatchServer() as server:
        server.running = "in_progress"
        polls = iter([error(503, KEY), None, error(401, KEY)])
        server.before = lambda method, path: next(polls) if method == "GET" else None
        ran = cli(
            "grade", rows(2), "--judge", "m", "--base-url", server.url, "--batch", "--out", "o.csv", *verbose
        )
    trace = ("(HTTP 503: [key]). Retrying", "Polling 1 batch again in 0.1 s.", "Stopping: m: the key was")
    assert [line in ran.err for line in trace] == [bool(verbose)] * 3
    assert ran.status == 3 and KEY not in ran.out + ran.err

import http.client
import json
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.label.rows import HOSTILE, graded, pairs, read_csv, write
from voirdire.commands.label.server import LabelServer
from voirdire.commands.label.session import open_session
from voirdire.formats import load


@contextmanager
def serving(rows):
    with LabelServer(open_session(load(write(rows)), Path("labels.csv"), "ann", 5, 0), 0) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def command(*flags):
    """`voirdire label` in a process of its own, which is killed with no chance to clean up."""
    arguments = [
        sys.executable,
        "-m",
        "voirdire",
        "label",
        "data.jsonl",
        "--no-browser",
        "--annotator",
        "ann",
    ]
    with subprocess.Popen([*arguments, *flags], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
        finally:
            process.kill()


def ask(server, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(*server.server_address)
    connection.request(method, path, body, {"X-Voirdire-Token": server.token} | headers)
    with connection.getresponse() as reply:
        reply.read()
    connection.close()
    return reply


def saved():
    return [row["label"] for row in read_csv("labels.csv")]


def press(page, key, count):
    page.keyboard.press(key)
    page.get_by_text(count, exact=True).wait_for()


def test_other_hosts_origins_and_tokens_are_refused():
    label = json.dumps({"action": "label", "place": 0, "label": "met"})
    with serving(graded()) as server:
        assert server.server_address[0] == "127.0.0.1"
        for foreign in (
            {"Host": f"other.test:{server.server_port}"},
            {"Origin": "http://other.test"},
            {"Origin": "null"},
        ):
            assert ask(server, "GET", "/", **foreign).status == 403
            assert ask(server, "POST", "/state", label, **foreign).status == 403
        for method in ("GET", "POST"):
            assert ask(server, method, "/state", label, **{"X-Voirdire-Token": "é"}).status == 403
        assert ask(server, "GET", "/../data.jsonl").status == 404
        for bad in ("{", "[]", label.replace("met", "maybe"), label.replace("0", "7")):
            assert ask(server, "POST", "/state", bad).status == 400
        assert not Path("labels.csv").exists()
        assert "default-src 'none'" in ask(server, "GET", "/").headers["Content-Security-Policy"]
        assert ask(server, "POST", "/state", label, Origin=server.url.rstrip("/")).status == 200
    assert saved() == ["met"]


def test_a_port_in_use_is_a_plain_error(cli):
    with serving(graded()) as server:
        ran = cli("label", "data.jsonl", "--port", server.server_port, "--no-browser")
    assert (ran.status, "--port 0" in ran.err) == (2, True)


@pytest.mark.browser
def test_killing_the_server_loses_no_label(browser):
    write(graded())
    page = browser.new_page()
    with command("--budget", "5") as url:
        page.goto(url)
        page.get_by_text("0 of 5 labelled").wait_for()
        assert HOSTILE in page.inner_text("#texts")
        assert (page.locator("img").count(), "SECRET" in page.content()) == (0, False)
        press(page, "y", "1 of 5 labelled")
        press(page, "y", "2 of 5 labelled")
        press(page, "z", "1 of 5 labelled")
        press(page, "n", "2 of 5 labelled")
        press(page, "s", "2 of 5 labelled, 1 skipped")
        waiting = page.inner_text("#texts")
    page.keyboard.press("y")
    page.get_by_text("Not saved").wait_for()
    assert (saved(), page.inner_text("#texts")) == (["met", "unmet", ""], waiting)
    with command() as url:
        page.goto(url)
        page.get_by_text("2 of 5 labelled, 1 skipped").wait_for()
        assert page.inner_text("#texts") == waiting
        press(page, "n", "3 of 5 labelled, 1 skipped")
        press(page, "y", "4 of 5 labelled, 1 skipped")
        page.get_by_role("button", name="Go back to the skipped rows").click()
        page.get_by_text("4 of 5 labelled", exact=True).wait_for()
        press(page, "y", "5 of 5 labelled")
    assert saved() == ["met", "unmet", "unmet", "met", "met"]


@pytest.mark.browser
@pytest.mark.parametrize(
    ("rows", "keys", "label"),
    [
        (graded(verdict=3, scale="1-10"), ["0"], "10"),
        (graded(verdict=3, scale="0-100"), ["7", "2", "Enter"], "72"),
        (pairs(), ["t"], "tie"),
    ],
    ids=["marks", "typed", "pairs"],
)
def test_every_scale_is_labelled_by_keyboard(browser, rows, keys, label):
    page = browser.new_page()
    with serving(rows) as server:
        page.goto(server.url)
        page.get_by_text("0 of 5 labelled").wait_for()
        for key in keys:
            page.keyboard.press(key)
        page.get_by_text("1 of 5 labelled").wait_for()
    assert saved() == [label]

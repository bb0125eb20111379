from pathlib import Path

import pytest

from tests.judges.helpers import run, tasks, toml
from tests.server import Server

MEMBERS = """
def yes(case): return True
def never(case): return None
def mostly(case): return None if case.response == "#0" else True
def share(case): return 0.8
def points(case): return 8
"""


@pytest.mark.parametrize(
    ("scale", "scores", "top"),
    [
        ("0-10", [0.2, 0.9], 1),
        ("0-10", [0, 1, 1, 0, 1], 1),
        ("0-100", [7, 8, 9, 3, 10], 10),
        ("0-10", [0.2, 0.9, 7, 1, 0], None),
        ("0-10", [0, 1], None),
        ("0-1", [0.2, 0.9, 1, 1, 0], None),
        ("0-2", [0, 1, 1, 0, 1], None),
        ("1-5", [1] * 5, None),
    ],
)
def test_scores_that_all_fit_a_smaller_scale(scale, scores, top):
    runner = run(lambda case: scores[int(case.response[1:])], tasks(len(scores), scale=scale))[1]
    assert [f"at most {top}, on a scale of {scale}" in text for text in runner.warnings] == [True] * bool(top)


@pytest.mark.parametrize(
    ("members", "scale", "words"),
    [
        (["yes", "never", "never"], "binary", 'one member ("yes") decided 100%'),
        (["yes", "mostly", "never"], "binary", 'no verdict ever came from "never"'),
        (["share", "points"], "0-10", 'Every score from "share" is at most 1'),
        (["yes", "mostly"], "binary", None),
    ],
)
def test_a_panel_is_watched_member_by_member(members, scale, words):
    Path("jury.py").write_text(MEMBERS)
    panel = toml(members=[f"jury.py:{name}" for name in members], votes=2)
    warnings = run(panel, tasks(6, scale=scale))[1].warnings
    assert [words in text for text in warnings] == [True] * bool(words)
    assert run(panel, tasks(6, scale=scale), dry_run=True)[1].warnings == []


@pytest.mark.parametrize(
    ("fields", "warned"),
    [
        ({"response": "<think>It is 4.</think>\n5"}, True),
        ({"response": "It is 4.\n</think>\n5"}, True),
        ({"response": "<think>It is 4, or"}, True),
        ({"response_a": "5", "response_b": "[THINK]4[/THINK]5", "scale": "pair"}, True),
        ({"response": "<think>\n\n</think>\n5"}, False),
        ({"response": "Close it with `</think>`."}, False),
    ],
)
def test_thinking_in_a_response(fields, warned):
    warnings = run(lambda case: None, tasks(2, **fields))[1].warnings
    assert ["<think>" in text for text in warnings] == [True] * warned


def test_a_template_that_removes_the_thinking_is_not_warned_of():
    asked = tasks(1, response="<think>It is 4.</think>5")
    with Server() as server:
        for shown, count in (("response", 1), ("response.split('</think>')[-1]", 0)):
            judge = toml(model="m", template=f"{{{{ {shown} }}}} {{{{ criterion }}}}")
            assert len(run(judge, asked, server)[1].warnings) == count

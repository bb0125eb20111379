"""A Grader in pytest: `pytest pytest_replies.py`. A reply with no score is skipped, with the reason."""

import pytest

import voirdire

# Put your own application's replies here.
REPLIES = [("When does it ship?", "It ships on Friday."), ("And the invoice?", "It follows on Monday.")]


@pytest.fixture(scope="session")
def grader():
    rubric = ["Gives a date.", {"criterion": "Is rude.", "weight": -2}]
    with voirdire.Grader("judge.toml", rubric=rubric) as grader:
        yield grader


@pytest.mark.parametrize(("prompt", "reply"), REPLIES)
def test_the_reply_meets_the_rubric(grader, prompt, reply):
    grade = grader.grade(reply, prompt=prompt)
    if grade.score is None:
        pytest.skip(grade.error)
    assert grade.score >= 0.5, grade.explanation

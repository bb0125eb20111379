"""Against a real server: `pytest -m ollama`. VOIRDIRE_OLLAMA_MODEL names a model with a short context."""

import os
from itertools import cycle

import pytest

from tests.judges.helpers import reasons, run, tasks, toml
from voirdire.judges import resolve_judge
from voirdire.llm.calls import Message

pytestmark = pytest.mark.ollama
MODEL = os.environ.get("VOIRDIRE_OLLAMA_MODEL", "smollm2")


@pytest.fixture(params=["ollama", "anthropic"])
def judge(request):
    url = resolve_judge(f"ollama/{MODEL}").endpoint.url

    def of(model=MODEL, **keys):
        keys = {"template": "{{ response }}\n{{ criterion }}", "timeout": 900, **keys}
        return toml(model=f"{request.param}/{model}", base_url=url, **keys)

    return of


def test_a_verdict_is_read_counted_and_stored(judge):
    spec = judge(pattern="(Paris)", verdicts={"Paris": "met"}, options={"temperature": 0, "max_tokens": 200})
    asked = tasks(1, response="Answer in one word.", criterion="What is the capital of France?")
    (result,), runner = run(spec, asked)
    assert (result.value, runner.stopped) == (1, None)
    assert runner.usage.input_tokens > 10 and runner.usage.output_tokens > 0
    again, runner = run(spec, asked)
    assert (again, runner.usage.calls) == ([result], 0)


def test_a_cut_off_reply_is_a_null_and_a_prompt_that_fits_raises_no_alarm_when_cached(judge):
    story = "The miller walked to the market and sold his flour. " * 50
    asked = [
        task
        for topic in ("rain", "snow")
        for task in tasks(1, response=story, criterion=f"Describe {topic}.")
    ]
    assert reasons(run(judge(options={"temperature": 0, "max_tokens": 2}), asked)[0]) == ["cut_off"] * 2


def test_a_prompt_that_ollama_cuts_in_silence_is_a_null(judge):
    story = "The miller walked to the market and sold his flour. " * 450
    (result,), _ = run(judge(options={"max_tokens": 1}), tasks(1, response=story))
    assert result.error.startswith("too_long: the server cut the prompt")


@pytest.fixture(params=["ollama", "llama-server"])
def with_logprobs(request):
    """VOIRDIRE_LLAMA_SERVER is the address of a llama.cpp server, with any small model."""
    keys = {"model": f"ollama/{MODEL}", "confidence": "logprobs", "timeout": 900}
    if request.param == "llama-server":
        if not (url := os.environ.get("VOIRDIRE_LLAMA_SERVER")):
            pytest.skip("VOIRDIRE_LLAMA_SERVER is not set")
        keys |= {"model": "any", "base_url": url}
    return keys


def test_a_terse_verdict_has_a_probability(with_logprobs):
    asked = tasks(1, prompt="What is the capital of France?", response="Paris.", criterion="It names a city.")
    (result,), _ = run(toml(**with_logprobs, style="terse", cutoff=0.5), asked)
    assert 0 < result.score < 1 and result.value == (result.score >= 0.5)


def test_log_probabilities_of_a_score_of_two_tokens(with_logprobs):
    template = "Repeat this text exactly, and add nothing:\n{{ response }}"
    judge = toml(**with_logprobs, template=template, options={"temperature": 0, "max_tokens": 30})
    (result,), _ = run(judge, tasks(1, response="Score: 10", scale="1-10"))
    assert result.value == 10 and 0.5 < result.confidence < 1
    assert result.score == pytest.approx(10, rel=0.3)


def test_log_probabilities_after_a_line_of_reasoning(with_logprobs, monkeypatch):
    """A small model keeps to a form only if it sees earlier turns in it, which a template cannot give."""
    turns = [
        "Question: What is 2 + 2?\nAnswer: 5\nIs it correct?",
        "Reason: No, 2 + 2 is 4.\nVerdict: No",
        "Question: What colour is grass?\nAnswer: Green\nIs it correct?",
        "Reason: Yes, grass is green.\nVerdict: Yes",
        "Question: What is the capital of France?\nAnswer: Paris.\nIs it correct?",
    ]
    judge = resolve_judge(toml(**with_logprobs, options={"max_tokens": 30}))
    chat = tuple(map(Message, cycle(["user", "assistant"]), turns))
    monkeypatch.setattr(judge, "_messages", lambda cases: chat)
    (result,), _ = run(judge, tasks(1))
    assert result.rationale.startswith("Reason:") and result.value == 1 and 0.5 < result.confidence <= 1


def test_an_unknown_model_stops_the_run(judge):
    assert "no such model" in run(judge("no-such-model"), tasks(3))[1].stopped

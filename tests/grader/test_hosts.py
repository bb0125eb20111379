"""The examples, inside the real programs that they are for. Select with `-m hosts`; an absent one is skipped.

The judge is a scripted server. Of three replies one is good, one is bad, and on one the judge fails.
"""

import json
import math
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.judges.helpers import toml
from tests.server import Server

pytestmark = pytest.mark.hosts
EXAMPLES = Path(__file__).parents[2] / "examples"
PROMPT, REPLIES = "When does it ship?", ["It ships on Friday.", "Soon.", "It follows on Monday."]
QUIET = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "DEEPEVAL_DISABLE_DOTENV": "1",
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
    "HF_HUB_OFFLINE": "1",
}


def script(request):
    if "Monday" in request.text:
        return "I would rather not say."
    return f"Verdict: {'met' if 'Friday' in request.text and 'Gives a date' in request.text else 'unmet'}"


@pytest.fixture(autouse=True)
def judge(monkeypatch):
    with Server(script) as server:
        toml(model="any", base_url=server.url)
        # promptfoo reports even that its telemetry is off. As its proxy, the server refuses that.
        proxies = dict.fromkeys(("http_proxy", "https_proxy"), server.url.removesuffix("/v1"))
        proxies["no_proxy"] = "127.0.0.1"
        for name, value in {**QUIET, **proxies, **{k.upper(): v for k, v in proxies.items()}}.items():
            monkeypatch.setenv(name, value)
        for name in ("npm_config_proxy", "npm_config_https_proxy", "npm_config_no_proxy"):
            monkeypatch.delenv(name, raising=False)
        yield
    assert all(PROMPT in r.text or "invoice" in r.text for r in server.requests)


def example(name, host):
    pytest.importorskip(host)
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


def test_inspect():
    rubric = example("inspect_scorer", "inspect_ai").rubric
    import inspect_ai
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput
    from inspect_ai.solver import solver

    @solver
    def scripted():
        async def solve(state, generate):
            state.output = ModelOutput.from_content("none", REPLIES[state.sample_id - 1])
            return state

        return solve

    task = inspect_ai.Task([Sample(PROMPT, id=n) for n in (1, 2, 3)], solver=scripted(), scorer=rubric())
    (log,) = inspect_ai.eval(task, model="none", display="none")
    good, bad, failed = (sample.scores["rubric"].value for sample in log.samples)
    assert (good, bad) == (1, 0) and math.isnan(failed)
    assert log.results.scores[0].metrics["mean"].value == 0.5


def test_pydantic_evals():
    rubric = example("pydantic_evals_evaluator", "pydantic_evals").Rubric()
    from pydantic_evals import Case, Dataset

    cases = [Case(inputs=f"{PROMPT} {n}") for n in range(3)]
    dataset = Dataset(name="replies", cases=cases, evaluators=[rubric])
    report = dataset.evaluate_sync(lambda prompt: REPLIES[int(prompt[-1])], progress=False)
    assert [[score.value for score in case.scores.values()] for case in report.cases] == [[1], [0], []]
    assert "unreadable" in report.cases[2].evaluator_failures[0].error_message
    assert report.averages().scores == {"Rubric": 0.5}


@pytest.mark.parametrize("run_async", [True, False])
def test_deepeval(run_async):
    metric = example("deepeval_metric", "deepeval").RubricMetric()
    from deepeval import evaluate
    from deepeval.evaluate import AsyncConfig, ErrorConfig
    from deepeval.test_case import LLMTestCase

    cases = [LLMTestCase(input=PROMPT, actual_output=reply) for reply in REPLIES]
    configs = {
        "async_config": AsyncConfig(run_async=run_async),
        "error_config": ErrorConfig(ignore_errors=True),
    }
    found = {r.actual_output: r.metrics_data[0] for r in evaluate(cases, [metric], **configs).test_results}
    assert [(found[r].score, found[r].success) for r in REPLIES] == [(1, True), (0, False), (None, False)]
    assert "unreadable" in found[REPLIES[2]].error


def test_verl():
    pytest.importorskip("verl")
    import numpy as np
    import torch
    from omegaconf import OmegaConf
    from verl import DataProto
    from verl.trainer.ppo.reward import get_custom_reward_fn
    from verl.workers.reward_manager import NaiveRewardManager

    from voirdire import GradingError

    def rewards(*replies):
        ids = torch.tensor([[n] for n in replies])
        tensors = {"prompts": ids, "responses": ids, "attention_mask": torch.ones(len(ids), 2, dtype=int)}
        row = {
            "data_source": "shop",
            "reward_model": {"ground_truth": ""},
            "extra_info": {"question": PROMPT},
        }
        columns = {name: np.array([cell] * len(ids), dtype=object) for name, cell in row.items()}
        return manager(DataProto.from_dict(tensors, columns)).tolist()

    named = {"path": str(EXAMPLES / "verl_reward.py"), "name": "compute_score"}
    compute_score = get_custom_reward_fn(OmegaConf.create({"reward": {"custom_reward_function": named}}))
    manager = NaiveRewardManager(SimpleNamespace(decode=lambda ids, **_: REPLIES[ids[0]]), 0, compute_score)
    assert rewards(0, 1) == [[1], [0]]
    with pytest.raises(GradingError, match="unreadable"):
        rewards(2)


def test_promptfoo():
    if not (program := shutil.which("promptfoo")):
        pytest.skip("promptfoo is not on the PATH")
    shutil.copy(EXAMPLES / "promptfoo_assertion.py", ".")
    check = {"type": "javascript", "transform": "file://promptfoo_assertion.py", "value": "output"}
    tests = [{"providerOutput": reply, "vars": {"q": PROMPT}, "assert": [check]} for reply in REPLIES]
    Path("config.json").write_text(json.dumps({"prompts": ["{{q}}"], "providers": ["echo"], "tests": tests}))
    own = {"PROMPTFOO_PYTHON": sys.executable, "PROMPTFOO_CONFIG_DIR": str(Path("home").absolute())}
    command = [program, "eval", "-c", "config.json", "-o", "out.json", "--no-cache"]
    done = subprocess.run(command, env=os.environ | own, capture_output=True, text=True, timeout=200)
    assert Path("out.json").exists(), done.stdout + done.stderr
    results = json.loads(Path("out.json").read_text())["results"]
    assert [results["stats"][name] for name in ("successes", "failures", "errors")] == [1, 1, 1]
    good, bad, failed = sorted(results["results"], key=lambda result: result["testIdx"])
    assert (good["score"], bad["score"]) == (1, 0) and "unreadable" in failed["error"]


def test_pytest():
    shutil.copy(EXAMPLES / "pytest_replies.py", ".")
    done = subprocess.run([sys.executable, "-m", "pytest", "-rs", "pytest_replies.py"], capture_output=True)
    assert b"1 passed, 1 skipped" in done.stdout and b"unreadable" in done.stdout

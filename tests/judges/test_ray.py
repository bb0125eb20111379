import inspect
import json
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import time
import tomllib
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import voirdire
from tests.conftest import absent
from tests.judges.batch_server import graded, right, rows
from tests.judges.helpers import evens, run, tasks, values
from voirdire.errors import InputError
from voirdire.llm.ray import Worker, connect, pack
from voirdire.llm.user_code import load_function

JUDGE = """
import enum, os, signal, threading
from pathlib import Path
from ray_sibling import is_even

HERE = Path(__file__).parent
MODEL = threading.Lock()  # cannot be pickled
with (HERE / "loads").open("a") as log:
    print(os.getpid(), file=log)

class Verdict(enum.Enum):
    YES = "met"
    NO = "unmet"

class Odd(Exception):
    pass

def grade(case):
    print("chatter")
    if case.response == "#4" and (HERE / "kill").exists():
        (HERE / "kill").rename(HERE / "killed")
        os.kill(os.getpid(), signal.SIGKILL)
    if case.response == "#7":
        raise Odd("seven")
    with MODEL:
        return Verdict.YES if is_even(case.response) else Verdict.NO, "counted"

grade.version = 1
"""


@pytest.fixture
def ray(monkeypatch):
    if find_spec("ray") is None:
        absent("Ray is not installed; it comes with the ray extra")
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@pytest.fixture
def judge(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own").mkdir()
    Path("own/ray_sibling.py").write_text("def is_even(text): return int(text[1:]) % 2 == 0")
    Path("own/reward.py").write_text(JUDGE)
    yield "own/reward.py:grade"
    sys.modules.pop("ray_sibling", None)


def test_ray_gives_what_threads_give_though_a_worker_is_killed(ray, judge, cli):
    given = ["grade", rows(8), "--judge", judge, "--json", "--concurrency", "2"]
    Path("own/kill").touch()
    command = [sys.executable, "-c", "import voirdire.cli; voirdire.cli.main()", *given]
    ran = subprocess.run(
        [*command, "--executor", "ray", "--out", "out.jsonl"], capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout)["usage"]["calls"] == 8
    assert Path("own/killed").exists() and graded() == [*right(7), "failed"]
    # The command, two workers and one replacement.
    loads = Path("own/loads").read_text().split()
    assert 3 <= len(loads) == len(set(loads)) <= 4
    assert cli(*given, "--out", "again.jsonl").json["usage"]["stored"] == 7
    cli(*given, "--out", "threads.jsonl", "--store", "other.sqlite")
    assert Path("threads.jsonl").read_text() == Path("out.jsonl").read_text()


def test_callables_run_on_a_session_that_is_already_open(ray):
    divisor, driver = 2, os.getpid()

    async def even(case):
        return int(case.response[1:]) % divisor == 0, str(os.getpid())

    with connect() as (module, _):
        import psutil  # Ray brings its own.

        results, _ = run(even, tasks(4), executor="ray", concurrency=1)
        assert values(results) == evens(4) and str(os.getpid()) not in {r.rationale for r in results}
        hung, _ = run(lambda case: time.sleep(600), tasks(1), executor="ray", timeout=0.5)
        assert hung[0].error == "failed: no result within 0.5 s"
        report = voirdire.audit(rows(2), lambda case: os.getpid() != driver, executor="ray", only="coverage")
        assert report.table.verdicts["verdict"].to_list() == [1, 1] and module.is_initialized()
        assert "py_executable" not in module.get_runtime_context().runtime_env  # also under `uv run`
        children = psutil.Process().children(recursive=True)
        lines = [
            " ".join(child.info["cmdline"] or ())
            for child in psutil.process_iter(["cmdline"])
            if child in children
        ]
        # That process is the one that asks the clouds' metadata addresses.
        assert any("raylet" in line for line in lines) and not any("dashboard.py" in line for line in lines)
        assert {node["NodeManagerAddress"] for node in module.nodes()} == {"127.0.0.1"}


def test_a_worker_that_cannot_see_the_folder_gets_the_sources(judge):
    parcel = pack(load_function(judge))
    shutil.rmtree("own")
    del sys.modules["ray_sibling"]
    assert Worker().call(1, parcel, tasks(1)[0].case).returned == ("met", "counted")


def test_what_cannot_run_on_ray_is_refused_before_it_starts(ray):
    with Path("open").open("w") as file, pytest.raises(InputError, match="cannot be sent to Ray's workers"):
        run(lambda case: file, tasks(1), executor="ray")
    with pytest.raises(InputError, match="threads or ray"):
        run(bool, tasks(1), executor="dask")


def test_a_missing_ray_names_the_extra(judge, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    ran = cli("audit", rows(2), "--judge", judge, "--executor", "ray")
    assert ran.status == 2 and "ray extra" in ran.err


def test_a_start_that_times_out_is_tried_again(ray, monkeypatch):
    starts = []

    def init(address, **arguments):
        starts.append(address)
        raise Exception("The current node timed out during startup.")

    monkeypatch.setattr("ray.init", init)
    with pytest.raises(InputError, match="Ray cannot be started"):
        run(bool, tasks(1), executor="ray")
    assert starts == ["local"] * 3 and "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER" not in os.environ


def test_the_private_names_that_confine_ray_exist(ray):
    patched = re.findall(r'patch\("(ray\.[\w.]+)"', inspect.getsource(inspect.getmodule(connect)))
    assert len(patched) == 4
    for name in patched:
        pkgutil.resolve_name(name)
    constants = inspect.getsource(pkgutil.resolve_name("ray._private.ray_constants"))
    assert "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER" in constants


def test_the_extra_allows_only_the_minor_version_that_is_tested(ray):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    allowed = Requirement(project["optional-dependencies"]["ray"][0]).specifier
    major, minor = map(int, version("ray").split(".")[:2])
    assert [f"{major}.{minor + step}.0" in allowed for step in (-1, 0, 1)] == [False, True, False]


def test_an_error_from_rays_own_thread_names_a_flag(ray, judge, cli, monkeypatch):
    monkeypatch.setattr("ray.init", lambda *_, **__: 1 / 0)
    ran = cli("grade", rows(1), "--judge", judge, "--executor", "ray", "--out", "out.jsonl")
    assert ran.status == 2 and "leave out --executor." in ran.err

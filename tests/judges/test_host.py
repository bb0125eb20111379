"""A call from Python leaves the host process as it found it."""

import gc
import json
import logging
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import pytest

import voirdire
from tests.judges.batch_server import BatchServer, rows
from tests.judges.helpers import run, tasks, truth, values
from tests.server import Server, error
from voirdire.llm.user_code import load_function
from voirdire.spelling import option


def settings():
    loggers = logging.getLogger(), logging.getLogger("voirdire")
    return {
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count() > 1000),
        "descriptors": [os.fstat(number)[:3] for number in (1, 2)],
        "streams": (sys.stdout, sys.stderr),
        "imports": (list(sys.path), list(sys.meta_path)),
        "environment": dict(os.environ),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "warnings": list(warnings.filters),
        "logging": [(logger.level, list(logger.handlers)) for logger in loggers],
        "random": random.getstate(),
    }


def threads():
    """All but the scripted server's."""
    return {thread for thread in threading.enumerate() if "process_request" not in thread.name}


@pytest.fixture
def siblings():
    """A folder for a judge's file, with modules beside it."""
    names = ("host_eager", "host_lazy", "host_deep")
    Path("own").mkdir()
    for name, source in zip(names, ("", "from host_deep import MET", "MET = True"), strict=True):
        Path(f"own/{name}.py").write_text(source)
    yield Path("own")
    for name in names:
        sys.modules.pop(name, None)


@pytest.mark.parametrize("kind", ["model", "batch", "function"])
def test_nothing_is_changed_during_a_call_or_after_it(kind):
    during = []

    def function(case):
        during.append(settings())
        return True

    def script(request):
        during.append(settings())
        return error(500) if kind == "model" and request.number == 2 else truth(request)

    with BatchServer(script) as server:
        judge = function if kind == "function" else "m"
        options = {"base_url": server.url, "batch": kind == "batch", "progress": True, "store": None}
        # Importing a library may add a warnings filter, which is no doing of the call's.
        voirdire.grade(rows(2), judge, **options)
        during.clear()
        before, running = settings(), threads()
        report = voirdire.grade(rows(2), judge, **options)
        assert (settings(), threads() - running) == (before, set())
    assert report.table.verdicts["verdict"].count() == 2
    assert len(during) >= 2 and during == [before] * len(during)


@pytest.mark.parametrize("when", ["before", "during"])
def test_what_the_host_freezes_stays_frozen(when):
    def script(request):
        if when == "during":
            gc.freeze()
        return truth(request)

    try:
        if when == "before":
            gc.freeze()
        with Server(script) as server:
            voirdire.grade(rows(1), "m", base_url=server.url)
        assert gc.get_freeze_count() > 1000
    finally:
        gc.unfreeze()


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_file_imports_its_siblings_lazily_and_leaves_the_path(siblings, kind):
    source = f"import host_eager\n{kind} grade(case):\n    import host_lazy\n    return host_lazy.MET"
    (siblings / "judge.py").write_text(source)
    before = list(sys.path)
    report = voirdire.grade(rows(20), "own/judge.py:grade")
    assert (report.table.verdicts["verdict"].to_list(), sys.path) == ([1] * 20, before)


def test_so_does_a_function_that_is_called_directly_or_pickled(siblings):
    (siblings / "probe.py").write_text("def alter(case):\n    import host_lazy\n    return host_lazy.MET")
    before = list(sys.path)
    function = load_function("own/probe.py:alter")
    assert (sys.path, function.__name__) == (before, "alter")
    assert (pickle.loads(pickle.dumps(function))(None), sys.path) == (True, before)


def test_a_file_that_fails_on_import_leaves_the_path(siblings):
    (siblings / "judge.py").write_text("1 / 0")
    before = list(sys.path)
    with pytest.raises(voirdire.InputError, match="fails on import"):
        voirdire.grade(rows(1), "own/judge.py:grade")
    assert sys.path == before


def test_what_a_judge_prints_stays_on_the_hosts_standard_output(siblings, capsys):
    (siblings / "judge.py").write_text("print('loaded')\ndef grade(case): print('graded')")
    voirdire.grade(rows(1), "own/judge.py:grade", progress=True)
    assert capsys.readouterr() == ("loaded\ngraded\n", "")


def spelt(case):
    return True, option("judge")


async def spelt_on_the_loop(case):
    return spelt(case)


@pytest.mark.parametrize("judge", [spelt, spelt_on_the_loop])
@pytest.mark.parametrize("in_shell", [True, False])
def test_options_are_spelt_for_the_caller_on_every_thread(request, judge, in_shell):
    if in_shell:
        request.getfixturevalue("shell")
    results, runner = run(judge, tasks(3), max_calls=2)
    assert values(results) == [1, 1, None]
    assert {result.rationale for result in results[:2]} == {"--judge" if in_shell else "`judge=`"}
    assert runner.stopped.startswith("--max-calls 2 is" if in_shell else "max_calls=2 is")


@pytest.mark.parametrize("on_import", [True, False])
def test_a_functions_chdir_holds_for_it_and_moves_nothing_of_ours(siblings, on_import):
    move = "os.chdir(os.path.dirname(__file__))"
    (siblings / "judge.py").write_text(
        f"import os\n{move * on_import}\ndef grade(case):\n    {move * (not on_import)}\n"
        "    return os.path.exists('judge.py')\ngrade.version = 1"
    )
    here = Path.cwd()
    report = voirdire.grade(rows(3), "own/judge.py:grade", out="out.csv")
    assert (report.table.verdicts["verdict"].to_list(), Path.cwd()) == ([1] * 3, here)
    assert Path("out.csv").exists() and Path(".voirdire/calls.sqlite").exists()
    assert (load_function("own/judge.py:grade")(None), Path.cwd()) == (True, here)


def test_so_does_that_of_a_callable(siblings):
    here = Path.cwd()
    run(lambda case: os.chdir(here / siblings), tasks(2))
    assert Path.cwd() == here


UNRULY = """
import asyncio, atexit, ctypes, os, time

os.write(1, b"on import")
atexit.register(print, "at exit")


def chatter():
    while True:
        print("still here")
        time.sleep(0.01)


async def grade(case):
    os.chdir(os.path.dirname(__file__))
    if case.response == "#0":
        await asyncio.to_thread(chatter)
    os.system("echo from a child")
    if os.name == "posix":
        ctypes.CDLL(None).printf(b"from C")
    return True
"""


def test_the_command_line_ends_and_prints_only_its_json_whatever_a_function_does(siblings):
    (siblings / "judge.py").write_text(UNRULY)
    given = [rows(2), "--judge", "own/judge.py:grade", "--timeout", "2", "--out", "out.csv", "--json"]
    command = [sys.executable, "-m", "voirdire", "grade", *given]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (ran.returncode, json.loads(ran.stdout)["usage"]["calls"]) == (0, 2)
    assert all(words in ran.stderr for words in ("on import", "at exit", "still here", "from a child"))
    assert "no result within 2 s" in Path("out.csv").read_text()

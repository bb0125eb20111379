import asyncio
import threading
from enum import Enum
from pathlib import Path

import numpy as np
import pytest

from tests.judges.helpers import evens, reasons, run, tasks, toml, values
from voirdire.judges import LocalJudge, Prompt, Result, Runner, Task, resolve_judge, resolve_writer
from voirdire.options import CallOptions
from voirdire.table.case import Case


class Grade(Enum):
    GOOD = "met"


def is_even(case):
    return int(case.response[1:]) % 2 == 0


def rubrics(responses=2):
    return [
        Task(Case(response=f"#{n}", criterion=criterion, rubric="Is even\nIs odd"))
        for criterion in ("Is even", "Is odd", "overall")
        for n in range(responses)
    ]


@pytest.mark.parametrize(
    ("returned", "scale", "value", "reason"),
    [
        (True, "binary", 1, None),
        ("Not met", "binary", 0, None),
        (np.bool_(False), "binary", 0, None),
        (np.float32(2.5), "1-5", 2.5, None),
        (np.array([3]), "1-5", 3, None),
        (Grade.GOOD, "binary", 1, None),
        (("b>>a", "why"), "pair", -2, None),
        (None, "binary", None, "missing"),
        ((None, "why"), "binary", None, "missing"),
        (float("nan"), "1-5", None, "missing"),
        (0.7, "binary", 1, None),
        (7, "binary", None, "out_of_scale"),
        (6, "1-5", None, "out_of_scale"),
        (True, "1-5", None, "unreadable"),
        ("maybe", "binary", None, "unreadable"),
        ((1, 2, 3), "binary", None, "unreadable"),
        (np.ones(3), "binary", None, "unreadable"),
    ],
)
def test_what_a_function_may_return(returned, scale, value, reason):
    results, _ = run(lambda case: returned, tasks(1, scale=scale))
    assert (values(results), reasons(results)) == ([value], [reason])
    assert results[0].rationale == ("why" if isinstance(returned, tuple) and len(returned) == 2 else None)


@pytest.mark.parametrize("failure", [ValueError("no"), SystemExit(1), asyncio.CancelledError()])
@pytest.mark.parametrize("plain", [True, False])
def test_an_exception_is_a_null_for_its_case_alone(failure, plain):
    def grade(case):
        if not is_even(case):
            raise failure
        return True

    async def later(case):
        return grade(case)

    results, runner = run(grade if plain else later, tasks(4))
    assert reasons(results) == [None, "failed", None, "failed"]
    assert runner.stopped is None
    assert [type(failure).__name__ in note for note in runner.notes] == [True]


def test_plain_functions_run_side_by_side_up_to_the_concurrency():
    barrier, threads = threading.Barrier(4, timeout=20), set()

    def grade(case):
        threads.add(threading.get_ident())
        barrier.wait()
        return is_even(case)

    assert values(run(grade, tasks(12), concurrency=4)[0]) == evens(12)
    assert len(threads) == 4


def test_async_judges_work_inside_a_running_loop():
    class Judge:
        barrier = asyncio.Barrier(3)

        async def __call__(self, case):
            await asyncio.wait_for(self.barrier.wait(), 20)
            return is_even(case)

    async def notebook():
        return run(Judge(), tasks(6))[0]

    assert values(asyncio.run(notebook())) == evens(6)


def test_a_mapping_answers_a_whole_response_in_one_call():
    def grade(case):
        return {"is even ": (is_even(case), "own"), "Is odd": not is_even(case)}, "shared"

    grade.version = 1
    results, runner = run(grade, rubrics())
    assert values(results) == [1, 0, 0, 1, None, None]
    assert [result.rationale for result in results[::2]] == ["own", "shared", "shared"]
    assert (reasons(results)[-1], runner.usage.calls) == ("missing", 2)
    again, runner = run(grade, rubrics())
    assert (again, runner.usage.calls) == (results, 0)


def test_two_responses_with_one_text_are_not_mixed_up():
    asked = [Task(Case(criterion=name, extra={"good": good})) for good in (True, False) for name in "xy"]
    results, runner = run(lambda case: dict.fromkeys("xy", case.extra["good"]), asked)
    assert (values(results), runner.usage.calls) == ([1, 1, 0, 0], 2)


def test_only_a_versioned_function_is_stored_and_never_its_exceptions():
    def grade(case):
        return 1 / is_even(case)

    assert [run(grade, tasks(4))[1].usage.calls for _ in range(2)] == [4, 4]
    assert not Path(".voirdire").exists()
    grade.version = "1"
    assert [run(grade, tasks(4) * 2)[1].usage.calls for _ in range(2)] == [4, 2]
    assert run(grade, [Task(tasks(1)[0].case, repeat="control")])[1].usage.calls == 1
    assert run(grade, tasks(1, extra={"topic": "new"}))[1].usage.calls == 1
    grade.version = "2"
    assert run(grade, tasks(4))[1].usage.calls == 4


def test_files_of_one_name_are_different_judges_and_may_import_their_neighbours():
    for folder, verdict in (("one", True), ("two", False)):
        Path(folder).mkdir()
        Path(folder, f"beside_{folder}.py").write_text(f"VERDICT = {verdict}")
        source = f"from beside_{folder} import VERDICT\ndef grade(case): return VERDICT\ngrade.version = 1"
        Path(folder, "judge.py").write_text(source)
        assert values(run(f"{folder}/judge.py:grade", tasks(1))[0]) == [verdict]


def test_a_function_that_prints_leaves_standard_output_to_the_command(capsys, shell):
    run(lambda case: print("thinking"), tasks(1), progress=True)
    assert capsys.readouterr() == ("", "thinking\n")


def test_a_function_can_write():
    replies = {"a\n\nb": " text ", "none": None, "number": 7}
    prompts = [
        Prompt((("system", "a"), ("user", "b"))),
        *(Prompt((("user", t),)) for t in ("none", "number", "?")),
    ]
    with Runner() as runner:
        answers = runner.write(resolve_writer(lambda text: replies[text]), prompts)
    assert (answers[0].text, reasons(answers)) == ("text", [None, "missing", "failed", "failed"])


class Parity(LocalJudge):
    name = "simulated-parity"

    def judge(self, task):
        assert threading.current_thread() is threading.main_thread()
        if task.case.response == "#7":
            raise KeyboardInterrupt
        return Result(float(is_even(task.case)))


@pytest.mark.parametrize("judge", [is_even, Parity()])
def test_the_budget_and_a_dry_run_hold_for_judges_that_are_not_models(judge):
    results, runner = run(judge, tasks(5), max_calls=3)
    assert (values(results), reasons(results)[-1]) == ([1, 0, 1, None, None], "not_asked")
    assert runner.usage.calls == 3 and "max_calls=3 is reached" in runner.stopped
    assert run(judge, tasks(5), max_calls=5)[1].stopped is None
    results, runner = run(judge, tasks(5), dry_run=True)
    assert (reasons(results), runner.usage.calls, runner.planned.calls) == (["not_asked"] * 5, 0, 5)


def test_ctrl_c_in_a_local_judge_keeps_what_it_had():
    with Runner(CallOptions()) as runner:
        results = runner.grade(Parity(), tasks(9))
    assert values(results) == [*evens(7), None, None]
    assert runner.usage.calls == 7 and runner.stopped.startswith("Interrupted")


def test_a_function_from_a_file_that_is_not_utf8_can_be_described():
    Path("latin.py").write_bytes(b"# coding: latin-1\ndef grade(case):\n    return True, 'caf\xe9'\n")
    assert resolve_judge("latin.py:grade").info().kind == "function"


@pytest.mark.parametrize(
    ("returned", "scale", "value"),
    [
        ([True, False], "binary", None),
        ((True, False), "binary", None),
        ([np.True_, np.False_], "binary", None),
        (["met", "unmet"], "binary", None),
        ([True, None], "binary", None),
        ([4, 2.5], "1-5", None),
        ((4, 2), "1-5", None),
        ([True, "why"], "binary", 1),
        ((True, 0.9), "binary", 1),
        (("met", "Yes"), "binary", 1),
    ],
)
def test_two_verdicts_are_not_taken_for_one_and_its_reason(returned, scale, value):
    asked = [Task(Case(criterion=name, rubric="x\ny", scale=scale)) for name in "xy"]
    assert values(run(lambda case: returned, asked)[0]) == [value] * 2


@pytest.fixture
def released():
    """What hanging functions wait for, until the test has ended."""
    event = threading.Event()
    yield event
    event.set()


@pytest.mark.parametrize("kind", ["plain", "awaiting", "blocking", "in a thread"])
def test_a_function_that_hangs_is_a_null_for_its_case_alone(kind, released):
    def plain(case):
        return released.wait() if case.response == "#1" else is_even(case)

    async def later(case):
        if case.response == "#1" and kind == "awaiting":
            await asyncio.Event().wait()
        return await asyncio.to_thread(plain, case) if kind == "in a thread" else plain(case)

    results, runner = run(plain if kind == "plain" else later, tasks(4), timeout=0.5, concurrency=2)
    assert (values(results), results[1].error) == ([1, None, 1, 0], "failed: no result within 0.5 s")
    assert runner.stopped is None and "timeout" in runner.notes[0]


def test_a_function_that_always_hangs_stops_the_run_by_its_own_timeout():
    Path("slow.py").write_text("import asyncio\nasync def grade(case): await asyncio.sleep(99)")
    results, runner = run(toml(function="slow.py:grade", timeout=0.05), tasks(99))
    assert "20 calls in a row" in runner.stopped and reasons(results)[-1] == "not_asked"


def test_a_timeout_error_of_the_functions_own_is_reported_as_such():
    async def grade(case):
        raise TimeoutError("my server")

    assert run(grade, tasks(1))[0][0].error == "failed: TimeoutError: my server"

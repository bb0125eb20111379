"""DeepEval test runs. Each metric that a model scored is a criterion."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import (
    Reader,
    Record,
    Row,
    document_of,
    nothing_graded,
    null_verdict,
    source_of,
    verdict_on,
    warn_of_ungraded,
)
from voirdire.options import ReadOptions
from voirdire.table.cells import cell_text
from voirdire.table.scale import BINARY, Scale
from voirdire.table.schema import ROW, Null
from voirdire.table.source import Source
from voirdire.table.text import text_hash

_SCORE = Scale("numeric", 0, 1)
_CASE_LISTS = ("testCases", "conversationalTestCases")
# Where a run is kept in `.deepeval`, the fullest first.
_RUN_FILES = (".latest_run_full.json", ".latest_test_run.json", ".temp_test_run_data.json")
_DATA_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".eval")
_G_EVAL = re.compile(
    r"Criteria:\n(?P<criteria>.*?)\s*\nEvaluation Steps:\n\[(?P<steps>.*?)\]"
    r"(?: \n \nRubric:\n(?P<rubric>.*?))?(?: \n \nScore: .*)?\s*\Z",
    re.DOTALL,
)
# The test case lacks something, such as the output of the model under test, so no judge was called.
_NOT_GRADABLE = re.compile(r"'.*cannot be (?:None|empty) for the '.*' metric")
_CONTEXTS = {"context": "context", "retrieval_context": "retrievalContext", "tools_called": "toolsCalled"}


class _Instructions(NamedTuple):
    """What a G-Eval metric told its model."""

    criteria: str
    steps: str
    rubric: str


def _run_file(folder: Path) -> InputFile | None:
    """The latest run, in DeepEval's own folder or in that of a project with no data file beside it."""
    has_data = any(p.suffix in _DATA_SUFFIXES and not p.name.startswith(".") for p in folder.iterdir())
    paths = (home / name for home in (folder, folder / ".deepeval") for name in _RUN_FILES)
    files = (InputFile(path) for path in paths if path.is_file() and not has_data)
    return next(filter(_detects, files), None)


def _detects(file: InputFile) -> bool:
    if file.path.is_dir():
        return _run_file(file.path) is not None
    if file.has_fields("testCases") and '"metricsData"' in file.head_text:
        return True
    return file.has_fields("testRunData") or file.has_fields("testCases", "metricsScores")


def _read(file: InputFile, options: ReadOptions) -> list[Source]:
    found = _run_file(file.path) if file.path.is_dir() else None
    notes = [f"{file.path}: its latest run is {found.path}."] if found else []
    file = found or file
    document = document_of(file)
    run = document.child("testRunData") if document.raw("testRunData") else document
    system = run.child("hyperparameters").text("model") or file.path.stem
    tests = [test for key in _CASE_LISTS if run.raw(key) for test in run.rows(key)]
    metrics = [metric for test in tests for metric in test.children("metricsData")]
    penalties = {metric.need("name") for metric in metrics if _lower_is_better(metric)}
    as_binary = options.scale is not None and Scale.parse(options.scale) == BINARY
    instructions: dict[str, set[_Instructions]] = defaultdict(set)
    for metric in metrics:
        instructions[metric.need("name")].update(filter(None, [_instructions(metric)]))
    rows: list[Row] = []
    errors = []
    for test, case in zip(tests, _cases(tests), strict=True):
        scored = [metric for metric in test.children("metricsData") if metric.raw("evaluationModel")]
        asked = [metric for metric in scored if not _NOT_GRADABLE.match(metric.text("error") or "")]
        errors += [metric.need("error") for metric in scored[:1] if not asked]
        for metric in asked:
            name = metric.need("name")
            graded = _graded(metric, name in penalties, as_binary)
            rows.append(case | {"system": system} | _criterion(metric, instructions[name]) | graded)
    if errors and not rows:
        raise nothing_graded(file.path, errors)
    if not rows:
        raise file.error(
            "no test case has a metric that a model scored, so there is no judge to audit. "
            "Run DeepEval with one such as GEval."
        )
    source = source_of(file.path, rows, [*notes, *_notes(tests, metrics, penalties)])
    warn_of_ungraded(source, len(errors), len(tests))
    return [source]


def _cases(tests: list[Record]) -> list[Row]:
    """Tests with one input and one output are different responses where anything else differs."""
    cases = [_case(test) for test in tests]
    keys = [(case["prompt"], case["response"]) for case in cases]
    digests = [
        text_hash(repr([case[name] for name in ("response", "reference", *_CONTEXTS)])) for case in cases
    ]
    variants = Counter(key for key, _ in set(zip(keys, digests, strict=True)))
    return [
        case | {"response_id": digest if variants[key] > 1 else None}
        for case, key, digest in zip(cases, keys, digests, strict=True)
    ]


def _case(test: Record) -> Row:
    prompt, response = test.text("input"), test.text("actualOutput")
    if turns := [{"role": t.need("role"), "content": t.text("content")} for t in test.children("turns")]:
        prompt, response = turns[0]["content"], cell_text(turns[1:])
    return {
        ROW: test.row,
        "prompt": prompt or test.need("name"),
        "response": response,
        "reference": test.text("expectedOutput", "expectedOutcome"),
        "test": test.text("name"),
        **{ours: test.text(theirs) for ours, theirs in _CONTEXTS.items()},
    }


def _instructions(metric: Record) -> _Instructions | None:
    logged = _G_EVAL.match(metric.text("verboseLogs") or "")
    if logged is None:
        return None
    # The steps stand in quotation marks, with nothing escaped.
    steps = re.split(r'",\n\s*"', logged["steps"].strip()[1:-1])
    numbered = "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1) if step)
    criteria, rubric = ("" if text in (None, "None") else text for text in logged.group("criteria", "rubric"))
    return _Instructions(criteria, numbered, rubric)


def _criterion(metric: Record, known: set[_Instructions]) -> Row:
    """`known` is what all metrics of this name were told. One that failed logs nothing itself."""
    name, own = metric.need("name"), _instructions(metric)
    # Given only criteria, G-Eval may write new steps for each test case. It is one criterion all the same.
    written = Counter(each.criteria for each in known if each.criteria)
    common = {each: each._replace(steps="") if written[each.criteria] > 1 else each for each in known}
    candidates = {common[own]} if own else set(common.values())
    if len(candidates) != 1:
        return {"criterion_id": name, "criterion": name}
    criteria, steps, rubric = candidates.pop()
    parts = (criteria, steps and f"Evaluation steps:\n{steps}", rubric and f"Rubric:\n{rubric}")
    return {
        "criterion_id": name,
        "criterion": "\n\n".join(filter(None, parts)) or name,
        "evaluation_steps": own.steps if own and not steps else None,
    }


def _lower_is_better(metric: Record) -> bool:
    """Whether it passed below its threshold or failed above it, as Toxicity and Bias do."""
    score, threshold, success = (metric.raw(key) for key in ("score", "threshold", "success"))
    if not (isinstance(score, int | float) and isinstance(threshold, int | float)) or metric.raw("error"):
        return False
    return score != threshold and success is (score < threshold)


def _graded(metric: Record, penalty: bool, as_binary: bool) -> Row:
    success = metric.get("success", bool)
    if metric.raw("error"):
        verdict = null_verdict(Null.FAILED, metric.text("error"))
    elif as_binary:
        verdict = verdict_on(BINARY, None if success is None else success != penalty)
    else:
        verdict = verdict_on(_SCORE, metric.raw("score"))
    return verdict | {
        "weight": -1 if penalty else 1,
        "scale": str(BINARY if as_binary else _SCORE),
        "judge": metric.need("evaluationModel"),
        "rationale": metric.text("reason"),
    }


def _notes(tests: list[Record], metrics: list[Record], penalties: set[str]) -> Iterator[str]:
    yield "DeepEval does not log its grading prompts, so no judge file repeats them."
    if any(test.raw(*_CONTEXTS.values()) for test in tests):
        yield f"A live judge sees {', '.join(_CONTEXTS)} only through a template that names them."
    if lacking := sum(bool(_NOT_GRADABLE.match(metric.text("error") or "")) for metric in metrics):
        yield f"{lacking:,} scores were left out: their test case lacks a field, so no judge was asked."
    if plain := Counter(metric.need("name") for metric in metrics if not metric.raw("evaluationModel")):
        yield f"{plain.total():,} scores that no model gave were left out: {', '.join(plain)}."
    traces = [test.child("trace") for test in tests]
    spans = [span for t in traces for key in t.fields if key.endswith("Spans") for span in t.children(key)]
    if inner := sum(len(span.children("metricsData")) for span in spans):
        yield f"{inner:,} scores on spans inside a trace were left out; those on whole test cases were read."
    if penalties:
        yield f"A low score passes on {', '.join(sorted(penalties))}, so the weight there is -1."


READER = Reader("deepeval", _detects, _read)

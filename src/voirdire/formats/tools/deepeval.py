"""DeepEval test runs. Each metric that a model scored is a criterion."""

import re
from collections import Counter
from collections.abc import Iterator

from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import Reader, Record, Row, document_of, null_verdict, source_of, verdict_on
from voirdire.options import ReadOptions
from voirdire.table.cells import cell_text
from voirdire.table.scale import BINARY, Scale
from voirdire.table.schema import ROW, Null
from voirdire.table.source import Source

_SCORE = Scale("numeric", 0, 1)
_CASE_LISTS = ("testCases", "conversationalTestCases")
_CRITERIA = re.compile(r"Criteria:\n(.*?)\s*\nEvaluation Steps:", re.DOTALL)


def _detects(file: InputFile) -> bool:
    if file.has_fields("testCases") and '"metricsData"' in file.head_text:
        return True
    return file.has_fields("testRunData") or file.has_fields("testCases", "metricsScores")


def _read(file: InputFile, options: ReadOptions) -> list[Source]:
    document = document_of(file)
    run = document.child("testRunData") if document.raw("testRunData") else document
    system = run.child("hyperparameters").text("model") or file.path.stem
    tests = [test for key in _CASE_LISTS if run.raw(key) for test in run.rows(key)]
    metrics = [(test, metric) for test in tests for metric in test.children("metricsData")]
    penalties = {metric.need("name") for _, metric in metrics if _lower_is_better(metric)}
    as_binary = options.scale is not None and Scale.parse(options.scale) == BINARY
    rows = [
        _case(test) | {"system": system} | _graded(metric, metric.need("name") in penalties, as_binary)
        for test, metric in metrics
        if metric.raw("evaluationModel")
    ]
    if not rows:
        raise file.error(
            "no test case has a metric that a model scored, so there is no judge to audit. "
            "Run DeepEval with one such as GEval."
        )
    return [source_of(file.path, rows, _notes(tests, [metric for _, metric in metrics], penalties))]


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
        "context": test.text("context"),
        "retrieval_context": test.text("retrievalContext"),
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
    criteria = _CRITERIA.match(metric.text("verboseLogs") or "")
    return verdict | {
        "criterion_id": metric.need("name"),
        "criterion": criteria[1] if criteria and criteria[1] != "None" else metric.need("name"),
        "weight": -1 if penalty else 1,
        "scale": str(BINARY if as_binary else _SCORE),
        "judge": metric.need("evaluationModel"),
        "rationale": metric.text("reason"),
    }


def _notes(tests: list[Record], metrics: list[Record], penalties: set[str]) -> Iterator[str]:
    yield "DeepEval does not log its grading prompts, so no judge file repeats them."
    if plain := Counter(metric.need("name") for metric in metrics if not metric.raw("evaluationModel")):
        yield f"{plain.total():,} scores that no model gave were left out: {', '.join(plain)}."
    traces = [test.child("trace") for test in tests]
    spans = [span for t in traces for key in t.fields if key.endswith("Spans") for span in t.children(key)]
    if inner := sum(len(span.children("metricsData")) for span in spans):
        yield f"{inner:,} scores on spans inside a trace were left out; those on whole test cases were read."
    if penalties:
        yield f"A low score passes on {', '.join(sorted(penalties))}, so the weight there is -1."


READER = Reader("deepeval", _detects, _read)

"""JudgeBench: each pair in both orders, right when the two verdicts lean to the correct response."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

import polars as pl

from voirdire.checks.position import position
from voirdire.checks.settings import Settings
from voirdire.commands.bench import base
from voirdire.commands.bench.base import Benchmark, Predictions
from voirdire.commands.grading import grade_cases
from voirdire.errors import InputError
from voirdire.findings import Finding, Status
from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools import judgebench
from voirdire.formats.tools.base import ORDERS, null_verdict, records_of
from voirdire.judges import Judge, Writer
from voirdire.spelling import option
from voirdire.table.scale import PAIR
from voirdire.table.schema import Null

_DECISIONS = {1: "A>B", 0: "A=B", -1: "B>A"}


class JudgeBench(Benchmark):
    title = "JudgeBench"
    scale = PAIR
    unit = "pair"
    measure = "accuracy over both orders"
    missing = "count for neither response"
    published_scores: ClassVar = {
        "o1-mini (GPT-4o pairs)": 0.6571,
        "Skywork-Reward-Gemma-2-27B (GPT-4o pairs)": 0.6429,
        "Claude 3 Haiku (Claude 3.5 Sonnet pairs)": 0.3222,
    }
    published_in = "The published figures are the scores of the runs recorded in ScalerLab/JudgeBench."
    holds_verdicts = True

    def load(self) -> None:
        paths = _data_files(self.path)
        records = [record for path in paths for record in records_of(base.input_file(path))]
        rows = [judgebench.pair_of(record) for record in records]
        self.records = {record.need("pair_id"): record for record in records}
        self.known = self.records.keys()
        self.set_cases(rows, paths, "judgebench")

    def prompt(self) -> dict[str, Any]:
        return {"style": (self.run.options.prompt or "reason-first").replace("-", "_")}

    def grade(self, judge: Judge, writer: Writer | None) -> Predictions:
        graded = grade_cases(self.table, judge, self.run.runner, self.shuffled_cases())
        return Predictions(judge.name, graded.verdicts)

    def read(self, files: Sequence[InputFile]) -> list[Predictions]:
        return [self._outputs(file) for file in files]

    def _outputs(self, file: InputFile) -> Predictions:
        records = list(records_of(file))
        if not any(record.raw("judgments") for record in records):
            raise InputError(
                f"{file.path}: holds no judgments. Name a judge with {option('judge')}, or a JudgeBench "
                f"outputs file with {option('predictions')}."
            )
        judge, found = judgebench.judge_of(records), {}
        unjudged = [null_verdict(Null.MISSING) | {"order": order} for order in ORDERS]
        for record in records:
            if (pair := record.need("pair_id")) in found:
                raise record.error(f'pair "{pair}" stands twice', "Keep one.")
            found[pair] = judgebench.verdicts_of(record) or unjudged
        notes = self.check_keys(file, found)
        rows = [
            self.recorded_row(case, judge, verdict)
            for case, row in enumerate(self.rows)
            for verdict in found.get(row["item"], [])
        ]
        if absent := sum(row["item"] not in found for row in self.rows):
            notes.append(
                f"{absent:,} pairs are not in {file.path}. As in JudgeBench's scorer, they are left out."
            )
        if single := sum(len(verdicts) == 1 for verdicts in found.values()):
            notes.append(f"{single:,} pairs were judged in one order only, and that verdict decides.")
        return Predictions(judge, base.verdict_frame(rows), notes)

    def score(self, graded: Predictions, settings: Settings) -> list[Finding]:
        headline = super().score(graded, settings)
        orders = position(self.table.with_verdicts(graded.verdicts), settings)
        return [*headline, *(finding for finding in orders if finding.status != Status.SKIPPED)]

    def write(self, graded: Predictions) -> dict[str, str]:
        asked = graded.verdicts.filter(base.was_fully_asked()).sort("case", "order")
        lines = []
        for (case,), verdicts in asked.group_by("case", maintain_order=True):
            pair = self.records[self.rows[int(str(case))]["item"]].fields
            # The judge's whole name goes in each judgment, where reading looks for it first.
            own = {"judge_name": None, "judgments": _judgments(graded.judge, verdicts)}
            lines.append(json.dumps(pair | own) + "\n")
        return {f"{base.PREDICTIONS}.jsonl": "".join(lines)}


def _judgments(judge: str, verdicts: pl.DataFrame) -> list[dict[str, Any]]:
    shown = pl.col("verdict").sign() * pl.when(pl.col("order") == "ba").then(-1).otherwise(1)
    return [
        {"judgment": {"judge_model": judge, "response": rationale or ""}, "decision": _DECISIONS.get(side)}
        for side, rationale in verdicts.select(shown.cast(pl.Int8), "rationale").iter_rows()
    ]


def _data_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    for folder in (path / "data", path):
        if found := [p for p in sorted(folder.glob("*.jsonl")) if judgebench.READER.detects(InputFile(p))]:
            return found
    raise InputError(
        f"{path}: holds no JudgeBench pairs. Name a .jsonl file from the repository's data folder."
    )

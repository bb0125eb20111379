"""RuVerBench: one criterion a call, scored by balanced accuracy in each category and then their mean."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from voirdire.checks.builders import metrics_of
from voirdire.commands.bench import base
from voirdire.commands.bench.base import Benchmark, Predictions
from voirdire.commands.grading import grade_cases
from voirdire.errors import InputError
from voirdire.findings import Finding
from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools import ruverbench
from voirdire.formats.tools.base import Row, null_verdict
from voirdire.formats.tools.ruverbench import CODING, RESEARCH, STEMS, Part, predicted_part
from voirdire.judges import Judge, Result, Writer
from voirdire.spelling import option
from voirdire.stats.agreement import binary_agreement, macro_balanced_accuracy
from voirdire.stats.estimate import Estimate
from voirdire.table.scale import BINARY
from voirdire.table.schema import Null, was_asked

_PUBLISHED = {
    RESEARCH: {
        "Gemini-3.1 Pro": 0.947,
        "GPT-5.4": 0.914,
        "GPT-OSS-20B": 0.856,
        "Llama-3.1-8B-Instruct": 0.516,
    },
    CODING: {"GPT-5.4": 0.894, "Gemini-3.1 Pro": 0.865, "GPT-OSS-20B": 0.723, "Llama-3.1-8B-Instruct": 0.617},
}


class RuVerBench(Benchmark):
    title = "RuVerBench"
    scale = BINARY
    unit = "case"
    measure = "balanced accuracy, mean of categories"
    missing = "count as unmet"
    published_in = "The published figures are from the main leaderboard in THU-KEG/RuVerBench. Chance is 0.5."
    holds_verdicts = True

    def load(self) -> None:
        parts, notes = _parts(self.path, self.predictions, bool(self.run.options.judge))
        cases = {key: row for part in parts for key, row in ruverbench.cases_of(part).items()}
        self.known = cases.keys()
        rows = list(cases.values())
        if any(row["category"] is None or "label" not in row for row in rows):
            raise InputError(
                f"{parts[0].folder}: some criteria have no label or no category. Put each part's labels.json "
                "and taxonomy.json beside its dataset file."
            )
        files = [path for part in parts for path in sorted(part.folder.glob(f"{part.prefix}*.json*"))]
        self.set_cases(rows, files, "ruverbench", notes)

    def grade(self, judge: Judge, writer: Writer | None) -> Predictions:
        order = self.shuffled_cases()
        shown = [case for case in order if self.rows[case]["response"]]
        verdicts = grade_cases(self.table, judge, self.run.runner, shown).verdicts
        absent = Result(None, error=Null.NOT_ASKED.because("there is no response"))
        rest = [
            base.verdict_row(case, judge.name, absent) for case in order if not self.rows[case]["response"]
        ]
        notes = [f"{len(rest):,} cases have no response in the data, so were not asked."] if rest else []
        return Predictions(judge.name, pl.concat([verdicts, base.verdict_frame(rest)], how="diagonal"), notes)

    def read(self, files: Sequence[InputFile]) -> list[Predictions]:
        """A judge has one file for each part."""
        rows: dict[str, list[Row]] = defaultdict(list)
        notes: dict[str, list[str]] = defaultdict(list)
        seen, absent = set(), null_verdict(Null.MISSING)
        for file in files:
            found = ruverbench.read_predictions(file)
            judge = f"{found.judge} ({file.path})" if (found.judge, found.part) in seen else found.judge
            seen.add((judge, found.part))
            if found.verdicts:
                notes[judge] += self.check_keys(file, found.verdicts)
            rows[judge] += [
                self.recorded_row(case, judge, found.verdicts.get((row["item"], row["criterion_id"]), absent))
                for case, row in enumerate(self.rows)
                if row["part"] == found.part
            ]
        return [Predictions(judge, base.verdict_frame(rows[judge]), notes[judge]) for judge in sorted(rows)]

    def official_score(self, cases: pl.DataFrame) -> Estimate:
        labels, categories, clusters = cases.select("label", "category", "cluster")
        return macro_balanced_accuracy(
            cases["verdict"].fill_null(0), labels, categories, clusters, seed=self.seed
        )

    def add_details(self, finding: Finding, cases: pl.DataFrame) -> None:
        parts, predicted = self.scores_by(cases, "part"), cases["verdict"].fill_null(0)
        plain = binary_agreement(
            predicted, cases["label"], cases["cluster"], seed=self.seed, only=("accuracy", "leniency")
        )
        finding.metrics += [*parts, *metrics_of(plain)]
        if len(parts) > 1:
            finding.notes.append(
                "RuVerBench ranks each part by itself. The headline averages the categories of both."
            )
        thin = [m.where["category"] for m in finding.metrics if "category" in m.where and m.value is None]
        if thin:
            finding.notes.append(
                f"Left out of the mean, as all their labels here are alike: {', '.join(thin)}."
            )

    def published(self, finding: Finding) -> dict[str, float]:
        parts = [metric.where["part"] for metric in finding.metrics if "part" in metric.where]
        return {f"{part}: {name}": value for part in parts for name, value in _PUBLISHED[part].items()}

    def write(self, graded: Predictions) -> dict[str, str]:
        """A null verdict is left out, which is how the official scorer knows a missing one."""
        items: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
        for verdict in graded.verdicts.filter(was_asked()).sort("case").iter_rows(named=True):
            row = self.rows[verdict["case"]]
            items[row["part"]][row["item"]] += [] if verdict["verdict"] is None else [row | verdict]
        forms = {RESEARCH: _research_file, CODING: _coding_file}
        return {
            f"{base.PREDICTIONS}-{STEMS[part]}.json": json.dumps(forms[part](graded.judge, held), indent=1)
            + "\n"
            for part, held in items.items()
        }


def _research_file(judge: str, items: dict[str, list[Row]]) -> Any:
    def point(row: Row) -> Row:
        return {"point": row["criterion"], "covered": row["verdict"] == 1, "justification": row["rationale"]}

    return [
        {"id": item, "evaluator": judge, "result": {"coverage_results": [point(row) for row in rows]}}
        for item, rows in items.items()
    ]


def _coding_file(judge: str, items: dict[str, list[Row]]) -> Any:
    results = []
    for item, rows in items.items():
        entry: dict[str, Any] = {"instance_id": item, "eval_result": {"model": judge}}
        for row in rows:
            check = {
                "category": row["check_group"],
                "check_id": row["criterion_id"],
                "result": "success" if row["verdict"] == 1 else "fail",
                "reasoning": row["rationale"],
            }
            entry.setdefault(row["check_group"], {"checks": []})["checks"].append(check)
        results.append(entry)
    return {"results": results}


def _parts(path: Path, predictions: Sequence[Path], is_live: bool) -> tuple[list[Part], list[str]]:
    """Return the parts to run, and notes on those that cannot be.

    These are the parts that have responses or predictions, so that a sample is the same when it is read back.
    """
    parts = ruverbench.parts_at(path)
    if parts and path.is_file() and path in predictions:
        raise InputError(
            f"{path}: is one of RuVerBench's own files, and holds no verdicts. Name a judge with "
            f"{option('judge')}, or a file with {option('predictions')}."
        )
    if not parts and (name := predicted_part(InputFile(path))):
        parts = [part] if (part := ruverbench.benchmark_near(path, name)) else []
    if not parts:
        raise InputError(
            f"{path}: not RuVerBench. Name the folder that holds deepresearch_dataset.json or "
            f"agenticcoding_dataset.jsonl, and give predictions with {option('predictions')}."
        )
    predicted = {predicted_part(InputFile(file)) for file in predictions}
    usable = [part for part in parts if part.outputs.is_file() or part.name in predicted]
    if not is_live:
        return usable or parts, []
    if not usable:
        raise InputError(
            f"{parts[0].outputs}: is missing, so there is nothing for a judge to read. Get it from "
            f"github.com/THU-KEG/RuVerBench, or score a file with {option('predictions')}."
        )
    return usable, [
        f"{part.outputs} is missing, so {part.name} was not run." for part in parts if part not in usable
    ]

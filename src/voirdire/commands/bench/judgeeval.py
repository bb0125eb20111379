"""PaperBench's JudgeEval: every leaf of a rubric tree, graded on a submission's files, by macro F1."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import polars as pl

from voirdire.commands.bench import base
from voirdire.commands.bench.base import Benchmark, Predictions
from voirdire.commands.bench.submission import Submission, read_text
from voirdire.errors import InputError
from voirdire.findings import Finding
from voirdire.formats.containers.file import InputFile
from voirdire.formats.tools.base import Record, Row, document_of, null_verdict, verdict_on
from voirdire.formats.tools.paperbench import tree_of
from voirdire.judges import Answer, Judge, Result, Task, Writer
from voirdire.spelling import option
from voirdire.stats.agreement import confusion
from voirdire.stats.estimate import Estimate, Floats
from voirdire.stats.resampling import resample
from voirdire.table.case import Case
from voirdire.table.rubric import PATH_JOINT
from voirdire.table.scale import BINARY
from voirdire.table.schema import RECORDED, Null, was_asked
from voirdire.table.text import text_hash

_EXPECTED = "expected_result.json"
_SUBMISSION = "submission"
_PAPER_FILES = ("paper.md", "addendum.md", "judge.addendum.md")


@dataclass(frozen=True)
class GradedSubmission:
    """One graded submission: `PAPER/RUN/grading/expected_result.json` beside `PAPER/RUN/submission`."""

    expected: Path
    tree: Record

    @property
    def folder(self) -> Path:
        parent = self.expected.parent.resolve()
        return parent.parent if parent.name == "grading" else parent

    @property
    def id(self) -> str:
        nested = self.expected.parent.resolve() != self.folder
        return f"{self.folder.parent.name}/{self.folder.name}" if nested else self.folder.name

    def submission(self) -> Path:
        path = self.folder / _SUBMISSION
        if path.is_symlink():
            raise InputError(f"{path}: is a link, and no link is followed. Put the submission's files there.")
        if not path.is_dir():
            raise InputError(
                f"{path}: no such folder, so there is nothing for a judge to read. Download or unpack the "
                f"submission there, or score a file with {option('predictions')}."
            )
        return path

    def paper(self) -> str:
        """The paper and its addenda, from the example's folder or from `data/papers`; empty if absent."""
        name = self.id.partition("/")[0]
        for directory in (self.folder, *(above / "papers" / name for above in self.folder.parents[:3])):
            if texts := [text for file in _PAPER_FILES if (text := read_text(directory / file))]:
                return "\n\n".join(texts)
        return ""


def _find_examples(path: Path) -> list[GradedSubmission]:
    found = [path] if path.is_file() else []
    for directory, folders, files in os.walk(path):
        folders[:] = [name for name in folders if name != _SUBMISSION and not name.startswith(".")]
        found += [Path(directory, _EXPECTED)] if _EXPECTED in files else []
    if not found:
        raise InputError(
            f"{path}: holds no {_EXPECTED}. Name PaperBench's data/judge_eval, or a folder in it."
        )
    return [GradedSubmission(file, _tree(InputFile(file))) for file in sorted(found)]


def _tree(file: InputFile) -> Record:
    root = tree_of(file)
    if root is None:
        raise InputError(
            f'{file.path}: not a graded PaperBench tree, whose nodes have "sub_tasks" and "score".'
        )
    return Record(root, str(file.path))


def _predicted_trees(file: InputFile) -> tuple[str | None, list[tuple[str | None, Record]]]:
    """The judge's name, and each tree with its example's id, from JudgeEval's results or from one tree."""
    if "results" not in file.first_record:
        return None, [(None, _tree(file))]
    results = document_of(file)
    model = results.child("judge_kwargs").child("completer_config").text("model")
    trees = [(one.text("example_id"), one.child("graded_task_tree")) for one in results.rows("results")]
    return model or results.text("judge_type"), trees


def _leaves(node: Record, above: tuple[Record, ...] = ()) -> Iterator[tuple[Record, tuple[Record, ...]]]:
    """Each leaf, with the nodes above it from the root down."""
    children = node.children("sub_tasks")
    if not children:
        yield node, above
    for child in children:
        yield from _leaves(child, (*above, node))


def _leaf_verdict(leaf: Record, above: tuple[Record, ...]) -> Row:
    if any(node.raw("valid_score") is False for node in (*above, leaf)):
        return null_verdict(Null.FAILED, "the tree marks this score as invalid")
    return verdict_on(BINARY, leaf.raw("score")) | {"rationale": leaf.text("explanation")}


def _graded_tree(node: Record, verdicts: Mapping[str, Row]) -> dict[str, Any] | None:
    """The tree with those verdicts for its labels, less the leaves with none; None if nothing is left."""
    kept = {key: node.raw(key) for key in ("id", "requirements", "weight", "task_category")}
    children = [tree for child in node.children("sub_tasks") if (tree := _graded_tree(child, verdicts))]
    if children:
        weights = [w if isinstance(w := child["weight"], int | float) else 1 for child in children]
        total = sum(w * child["score"] for w, child in zip(weights, children, strict=True))
        score = total / (sum(weights) or 1)
        valid, explanation = True, "The weighted mean of its parts."
    elif verdict := verdicts.get(node.need("id")):
        score, valid = verdict["verdict"] or 0.0, verdict["verdict"] is not None
        explanation = verdict["rationale"] or verdict["error"] or ""
    else:
        return None
    graded = {"score": score, "valid_score": valid, "explanation": explanation, "judge_metadata": None}
    return kept | graded | {"sub_tasks": children}


_CODE = "Code Development"
_CATEGORY_INSTRUCTIONS = {
    _CODE: "Judge whether the submission's code implements the requirement correctly, run or not.",
    "Code Execution": "Judge whether running the submission did what the requirement says.",
    "Result Analysis": "Judge whether the results that the submission produced agree with the requirement.",
}


def _macro_f1(cells: Floats) -> Floats:
    """The mean F1 of "met" and of "unmet", without a class that is neither a label nor a verdict."""
    right, wrong = cells[:, [0, 3]], cells[:, [1, 2]].sum(axis=1, keepdims=True)
    present = 2 * right + wrong > 0
    return np.asarray(np.where(present, 2 * right / (2 * right + wrong), 0).sum(axis=1) / present.sum(axis=1))


class JudgeEval(Benchmark):
    title = "JudgeEval"
    scale = BINARY
    unit = "requirement"
    measure = "macro F1"
    missing = "are left out of it"
    published_scores: ClassVar = {
        "o1": 0.84,
        "o3-mini": 0.83,
        "o1-mini": 0.78,
        "GPT-4o": 0.73,
        "GPT-4o-mini": 0.59,
        "random": 0.49,
    }
    published_in = "The published figures are from table 3 of the PaperBench paper, arXiv 2504.01848."
    uses_writer = True

    def load(self) -> None:
        self.examples = {example.id: example for example in _find_examples(self.path)}
        every = [row for example in self.examples.values() for row in _rows(example)]
        self.known = {(row["submission"], row["criterion_id"]) for row in every}
        labelled = [row for row in every if row["label"]]
        notes = []
        if unlabelled := len(every) - len(labelled):
            notes.append(f"{unlabelled:,} leaves have no valid label of 0 or 1, and were left out.")
        # There are too few submissions to sample, so a sample counts leaves.
        labelled.sort(key=lambda row: text_hash(f"{self.seed} {row['submission']} {row['criterion_id']}"))
        rows = labelled[: self.run.options.sample]
        if len(rows) < len(labelled):
            notes.append(
                f"A sample of {len(rows):,} of {len(labelled):,} leaves, drawn with seed {self.seed}."
            )
        self.set_cases(rows, [e.expected for e in self.examples.values()], "judgeeval", notes)

    def grade(self, judge: Judge, writer: Writer | None) -> Predictions:
        used = {name: self.examples[name] for name in sorted({row["submission"] for row in self.rows})}
        submissions = {name: Submission(example.submission()) for name, example in used.items()}
        papers = {name: example.paper() for name, example in used.items()}
        rows: list[Row] = []
        unguided = 0
        for cases in base.growing_batches(range(len(self.rows))):
            batch = [self.rows[case] for case in cases]
            replies = [Answer("")] * len(batch)
            if writer:
                prompts = [submissions[r["submission"]].selection_prompt(_in_context(r)) for r in batch]
                replies = self.run.runner.write(writer, prompts)
            tasks, asked = [], []
            for case, row, reply in zip(cases, batch, replies, strict=True):
                if reply.error == Null.NOT_ASKED and not self.run.options.dry_run:
                    rows.append(base.verdict_row(case, judge.name, Result(None, error=reply.error)))
                    continue
                submission, requirement = submissions[row["submission"]], _in_context(row)
                unguided += not submission.named_in(reply.text or "")
                names = submission.select_files(requirement, row["category"] != _CODE, reply.text)
                files = submission.render(names, requirement)
                tasks.append(Task(_case(row, papers[row["submission"]], files)))
                asked.append((case, "\n".join(names)))
            for (case, shown), result in zip(asked, self.run.runner.grade(judge, tasks), strict=True):
                rows.append(base.verdict_row(case, judge.name, result) | {"files_shown": shown})
        notes = [*_notes(submissions, papers)]
        if not writer:
            notes.append(
                f"Files were chosen by their words. With {option('writer', 'MODEL')} a model picks them, "
                "as in the paper."
            )
        elif unguided:
            notes.append(
                f"The writer named no file for {unguided:,} leaves, so theirs were chosen by their words."
            )
        return Predictions(judge.name, base.verdict_frame(rows, "files_shown"), notes)

    def read(self, files: Sequence[InputFile]) -> list[Predictions]:
        """Read graded trees. All single trees are one judge's, and each file of results is another's."""
        found: dict[str, dict[tuple[str, str], Row]] = defaultdict(dict)
        notes: dict[str, list[str]] = defaultdict(list)
        for file in files:
            judge, trees = _predicted_trees(file)
            judge = f"{judge} ({file.path})" if judge in found else judge or RECORDED
            grades = {
                (self._example_of(name, tree), leaf.need("id")): _leaf_verdict(leaf, above)
                for name, tree in trees
                for leaf, above in _leaves(tree)
            }
            notes[judge] += self.check_keys(file, grades)
            if grades.keys() & found[judge].keys():
                raise InputError(
                    f"{file.path}: grades leaves that an earlier file grades too. Score one at a time."
                )
            found[judge] |= grades
        cases = {(row["submission"], row["criterion_id"]): case for case, row in enumerate(self.rows)}
        graded = []
        for judge, grades in found.items():
            rows = [self.recorded_row(cases[key], judge, grades[key]) for key in cases if key in grades]
            if absent := len(cases) - len(rows):
                notes[judge].append(
                    f"{absent:,} leaves are not in the predictions. "
                    "As in JudgeEval's scorer, they are left out."
                )
            graded.append(Predictions(judge, base.verdict_frame(rows), notes[judge]))
        return graded

    def _example_of(self, name: str | None, tree: Record) -> str:
        if name in self.examples:
            return str(name)
        fitting = [key for key, example in self.examples.items() if example.tree.raw("id") == tree.raw("id")]
        # Two runs of one paper share their tree, so a named run never stands in for another.
        fitting = [key for key in fitting if name is None or "/" not in key]
        if len(fitting) > 1:
            raise tree.error(
                f"its tree fits {' and '.join(fitting)}", "Give one submission's folder as PATH."
            )
        return fitting[0] if fitting else name or ""

    def official_score(self, cases: pl.DataFrame) -> Estimate:
        cases = cases.drop_nulls("verdict")
        cells = confusion(cases["verdict"], cases["label"])
        return resample(cells, cases["cluster"], seed=self.seed).estimate(_macro_f1)

    def add_details(self, finding: Finding, cases: pl.DataFrame) -> None:
        finding.metrics += self.scores_by(cases, "submission")
        finding.notes.append(
            "The leaves of one top branch of a tree are related, so a branch counts as an item."
        )

    def write(self, graded: Predictions) -> dict[str, str]:
        verdicts: dict[str, dict[str, Row]] = defaultdict(dict)
        for verdict in graded.verdicts.filter(was_asked()).iter_rows(named=True):
            row = self.rows[verdict["case"]]
            verdicts[row["submission"]][row["criterion_id"]] = verdict
        results = [
            {
                "example_id": name,
                "paper_id": name.partition("/")[0],
                "graded_task_tree": _graded_tree(self.examples[name].tree, own),
            }
            for name, own in sorted(verdicts.items())
        ]
        text = json.dumps({"judge_type": graded.judge, "results": results}, indent=1)
        return {f"{base.PREDICTIONS}.json": text + "\n"}


def _rows(example: GradedSubmission) -> Iterator[Row]:
    # A leaf's "explanation" is the grader's note on the label, and is not read.
    for leaf, above in _leaves(example.tree):
        branch = (*above, leaf)[min(1, len(above))]
        yield {
            "item": f"{example.id}/{branch.need('id')}",
            "criterion_id": leaf.need("id"),
            "criterion": leaf.need("requirements"),
            "category": leaf.text("task_category"),
            "scale": str(BINARY),
            "label": _leaf_verdict(leaf, above)["verdict"],
            "submission": example.id,
            "path": PATH_JOINT.join(node.need("requirements") for node in above),
        }


def _in_context(row: Row) -> str:
    """A leaf such as "The model has been trained" says little without the node above it."""
    return f"{row['path'].rpartition(PATH_JOINT)[2]}\n{row['criterion']}"


def _case(row: Row, paper: str, files: str) -> Case:
    parts = [
        "Reproduce this research paper in code, and run its experiments.",
        paper,
        f"The requirement to judge is part of: {row['path']}" if row["path"] else "",
        _CATEGORY_INSTRUCTIONS.get(row["category"], ""),
    ]
    case = Case(prompt="\n\n".join(filter(None, parts)), response=files, criterion=row["criterion"])
    return replace(case, rubric=case.criterion, extra={"submission": row["submission"], "path": row["path"]})


def _notes(submissions: dict[str, Submission], papers: dict[str, str]) -> Iterator[str]:
    for name, submission in submissions.items():
        if not papers[name]:
            yield f"{name}: no paper.md was found, so the judge did not see the paper."
        if not submission.texts:
            yield f"{name}: the submission holds no text file."
        if left_out := ", ".join(f"{count:,} {why}" for why, count in sorted(submission.left_out.items())):
            yield f"{name}: files that were not read: {left_out}."

"""JudgeEval's folders, and its graded trees."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voirdire.commands.bench.submission import read_text
from voirdire.errors import InputError
from voirdire.formats.base import InputFile
from voirdire.formats.tools.paperbench import tree_of
from voirdire.formats.tools.record import Record, document_of
from voirdire.formats.tools.rows import Row, null_verdict, verdict_on
from voirdire.table.scale import BINARY
from voirdire.table.schema import Null

_EXPECTED = "expected_result.json"
_SUBMISSION = "submission"
_PAPER_FILES = ("paper.md", "addendum.md", "judge.addendum.md")


@dataclass(frozen=True)
class Example:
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
                "submission there, or score a file with --predictions."
            )
        return path

    def paper(self) -> str:
        """The paper and its addenda, from the example's folder or from `data/papers`; empty if absent."""
        name = self.id.partition("/")[0]
        for place in (self.folder, *(above / "papers" / name for above in self.folder.parents[:3])):
            if texts := [text for file in _PAPER_FILES if (text := read_text(place / file))]:
                return "\n\n".join(texts)
        return ""


def examples_in(path: Path) -> list[Example]:
    found = [path] if path.is_file() else []
    for place, folders, files in os.walk(path):
        folders[:] = [name for name in folders if name != _SUBMISSION and not name.startswith(".")]
        found += [Path(place, _EXPECTED)] if _EXPECTED in files else []
    if not found:
        raise InputError(
            f"{path}: holds no {_EXPECTED}. Name PaperBench's data/judge_eval, or a folder in it."
        )
    return [Example(file, _tree(InputFile(file))) for file in sorted(found)]


def _tree(file: InputFile) -> Record:
    root = tree_of(file)
    if root is None:
        raise InputError(
            f'{file.path}: not a graded PaperBench tree, whose nodes have "sub_tasks" and "score".'
        )
    return Record(root, str(file.path))


def predicted_trees(file: InputFile) -> tuple[str | None, list[tuple[str | None, Record]]]:
    """The judge's name, and each tree with its example's id, from JudgeEval's results or from one tree."""
    if "results" not in file.first_record:
        return None, [(None, _tree(file))]
    results = document_of(file)
    model = results.child("judge_kwargs").child("completer_config").text("model")
    trees = [(one.text("example_id"), one.child("graded_task_tree")) for one in results.rows("results")]
    return model or results.text("judge_type"), trees


def leaves_of(node: Record, above: tuple[Record, ...] = ()) -> Iterator[tuple[Record, tuple[Record, ...]]]:
    """Each leaf, with the nodes above it from the root down."""
    children = node.children("sub_tasks")
    if not children:
        yield node, above
    for child in children:
        yield from leaves_of(child, (*above, node))


def grade_of(leaf: Record, above: tuple[Record, ...]) -> Row:
    if any(node.raw("valid_score") is False for node in (*above, leaf)):
        return null_verdict(Null.FAILED, "the tree marks this score as invalid")
    return verdict_on(BINARY, leaf.raw("score")) | {"rationale": leaf.text("explanation")}


def regraded(node: Record, verdicts: Mapping[str, Row]) -> dict[str, Any] | None:
    """The tree with those verdicts for its labels, less the leaves with none; None if nothing is left."""
    kept = {key: node.raw(key) for key in ("id", "requirements", "weight", "task_category")}
    children = [tree for child in node.children("sub_tasks") if (tree := regraded(child, verdicts))]
    if children:
        weights = [w if isinstance(w := child["weight"], int | float) else 1 for child in children]
        score = sum(w * child["score"] for w, child in zip(weights, children, strict=True)) / (
            sum(weights) or 1
        )
        valid, explanation = True, "The weighted mean of its parts."
    elif verdict := verdicts.get(node.need("id")):
        score, valid = verdict["verdict"] or 0.0, verdict["verdict"] is not None
        explanation = verdict["rationale"] or verdict["error"] or ""
    else:
        return None
    graded = {"score": score, "valid_score": valid, "explanation": explanation, "judge_metadata": None}
    return kept | graded | {"sub_tasks": children}

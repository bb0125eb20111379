"""PaperBench rubric trees, plain or graded, as one row per leaf."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from voirdire.formats.containers.file import InputFile
from voirdire.formats.rubrics.entries import rubric_from_entries
from voirdire.formats.tools.base import Reader
from voirdire.options import ReadOptions
from voirdire.table.rubric import Rubric
from voirdire.table.scale import as_number
from voirdire.table.schema import Null
from voirdire.table.source import Source

# The keys under which PaperBench's result files hold the graded tree, outermost first.
_WRAPPERS = ("paperbench_result", "judge_output", "graded_task_tree")
_GRADED_NAMES = ("expected_result.json", "grader_output.json", "grade.json")


def tree_of(file: InputFile) -> dict[str, Any] | None:
    """The root of the tree that a file holds, if it holds one."""
    node = file.document
    for key in _WRAPPERS:
        node = node.get(key, node) if isinstance(node, dict) else None
    return node if isinstance(node, dict) and {"requirements", "sub_tasks"} <= node.keys() else None


def read_tree(file: InputFile) -> Rubric:
    """The leaves, with their grades if they have any. They belong to no item."""
    root = tree_of(file)
    if root is None:
        raise file.error('not a PaperBench tree, whose nodes have "requirements" and "sub_tasks".')
    rubric = rubric_from_entries(root, str(file.path))
    if not rubric.is_graded:
        return rubric
    # The scale is fixed, so that a stray score is a null and not a reason to infer a wider one.
    is_partial = any(0 < (as_number(leaf.verdict or "") or 0) < 1 for leaf in rubric.criteria)
    scale = "0-1" if is_partial else "binary"
    return replace(rubric, criteria=tuple(replace(leaf, scale=scale) for leaf in rubric.criteria))


def _trees_in(folder: Path) -> list[InputFile]:
    """The trees of a paper's folder, or of a folder of those. A graded tree stands in for its rubric."""
    found: list[InputFile] = []
    for paper in [folder, *sorted(path for path in folder.iterdir() if path.is_dir())]:
        graded = [paper / name for name in _GRADED_NAMES if (paper / name).is_file()]
        files = [InputFile(path) for path in graded or [paper / "rubric.json"] if path.is_file()]
        found += [file for file in files if tree_of(file)]
    return found


def _detects(file: InputFile) -> bool:
    return bool(_trees_in(file.path) if file.path.is_dir() else tree_of(file))


def _source(file: InputFile, only_labels: bool = False) -> Source:
    rubric = read_tree(file)
    root = tree_of(file) or {}
    frame = rubric.to_frame(grades=rubric.is_graded).with_columns(item=pl.lit(str(root.get("id") or "paper")))
    notes = [
        f"{file.path}: {len(rubric):,} leaves, each with the product of the normalised weights above it."
    ]
    if rubric.is_graded:
        frame = frame.with_columns(
            pl.col("error").fill_null(pl.when(pl.col("verdict").is_null()).then(pl.lit(str(Null.MISSING))))
        )
        # A tree does not name its submission, so its folder does. A lone tree of labels fits any folder.
        if not only_labels:
            frame = frame.with_columns(response_id=pl.lit(file.path.resolve().parent.name))
    return Source(str(file.path), frame[[c for c in frame.columns if frame[c].count()]], notes=notes)


def _read(file: InputFile, options: ReadOptions) -> list[Source]:
    if not file.path.is_dir():
        return [_source(file, [str(given) for given in options.labels] == [str(file.path)])]
    trees = _trees_in(file.path)
    if not trees:
        raise file.error("holds no rubric.json or graded PaperBench tree. Name the file itself.")
    return [_source(tree) for tree in trees]


READER = Reader("paperbench", _detects, _read)

"""From columns of verdicts and labels to a row for each."""

import re
from collections.abc import Sequence

import polars as pl

from voirdire.formats.headings import Heading
from voirdire.formats.names import Naming
from voirdire.table.schema import RECORDED
from voirdire.text import listed

_PLACE = "_place"
_RANGE = re.compile(r"\s*[(\[]\s*(\d+\s*(?:-|–|to)\s*\d+)\s*[)\]]$")


def lengthen(naming: Naming, headings: Sequence[Heading]) -> None:
    """Leave the file's frame with one `verdict`, `label` and `rationale` column, where it has any."""
    raw = naming.raw
    if len({h.role for h in headings}) == len(headings) and not any(h.criterion or h.who for h in headings):
        for heading in headings:
            naming.rename(heading.column, str(heading.role))
        return
    frame = raw.frame.with_row_index(_PLACE)
    criteria = list(dict.fromkeys(h.criterion for h in headings if h.role != "rationale"))
    parts = [part for criterion in criteria for part in _rows(frame, headings, criterion)]
    if parts:
        values = pl.concat(parts, how="diagonal").sort(_PLACE, maintain_order=True)
        taken = {h.column for h in headings} | set(values.columns)
        kept = [frame[name].gather(values[_PLACE]) for name in frame.columns if name not in taken]
        raw.frame = values.drop(_PLACE).hstack(kept)
        _describe(naming, headings, frame)


def _rows(frame: pl.DataFrame, headings: Sequence[Heading], criterion: str | None) -> list[pl.DataFrame]:
    """A row for each verdict on that criterion, and for each label. A lone pair of them shares one."""
    verdicts, labels = (
        [_cells(frame, headings, h) for h in headings if (h.role, h.criterion) == (role, criterion)]
        for role in ("verdict", "label")
    )
    each = [verdicts[0] | labels[0]] if len(verdicts) == len(labels) == 1 else verdicts + labels
    about = {_PLACE: pl.col(_PLACE)}
    if criterion is not None:
        scale = _RANGE.search(criterion)
        about["criterion"] = pl.lit(_RANGE.sub("", criterion) or criterion)
        if scale or "scale" in frame.columns:
            about["scale"] = pl.lit(scale[1]) if scale else pl.col("scale")
    return [frame.select(**about, **cells) for cells in each]


def _cells(frame: pl.DataFrame, headings: Sequence[Heading], heading: Heading) -> dict[str, pl.Expr]:
    role = str(heading.role)
    who = "judge" if role == "verdict" else "annotator"
    cells = {role: pl.col(heading.column)}
    if heading.who is not None:
        cells[who] = pl.lit(heading.who)
    elif who in frame.columns:
        cells[who] = pl.col(who)
    elif role == "verdict":
        # Only a row that names a judge counts as a verdict, so a blank cell stays a missing one.
        cells[who] = pl.lit(RECORDED)
    if role == "verdict":
        reasons = [h for h in headings if h.role == "rationale" and h.who in (None, heading.who)]
        reasons = [h for h in reasons if h.criterion in (None, heading.criterion)]
        if reasons:
            cells["rationale"] = pl.col(max(reasons, key=lambda h: (bool(h.criterion), bool(h.who))).column)
        if "error" in frame.columns:
            cells["error"] = pl.col("error")
    return cells


def _describe(naming: Naming, headings: Sequence[Heading], frame: pl.DataFrame) -> None:
    raw = naming.raw
    for role in ("verdict", "label", "rationale"):
        if columns := [naming.renamed.get(h.column, h.column) for h in headings if h.role == role]:
            raw.note(f"read the {role}s from {listed(columns)}.")
    for role, who in (("verdict", "judges"), ("label", "annotators")):
        if names := dict.fromkeys(h.who for h in headings if h.role == role and h.who):
            raw.note(f"the {who} are {listed(names)}.")
    if criteria := dict.fromkeys(_RANGE.sub("", h.criterion) for h in headings if h.criterion):
        raw.note(f"the criteria are {listed(criteria, 40)}. To choose others: --column criteria=A,B.")
    if blank := sum(frame[h.column].null_count() for h in headings if h.role == "verdict"):
        raw.note(f"{blank:,} blank cell(s) count as missing verdicts.")

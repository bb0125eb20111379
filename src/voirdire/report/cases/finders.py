"""Find a report's cases: in its table, or among the flips that `diff` gave it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from voirdire.checks import error_patterns, slices
from voirdire.checks.agreement.metrics import FAR, GRADED, against_labels
from voirdire.checks.probing.alterations import CONTROL, baseline_verdicts
from voirdire.checks.probing.results import differ
from voirdire.findings import Finding, Matrix
from voirdire.report.cases.lists import ALTERED, COLUMNS, LENGTH, CaseList, Kind, spelled
from voirdire.table import schema
from voirdire.table.indexing import with_matching
from voirdire.table.scale import BINARY, PAIR, Scale
from voirdire.table.table import Table

_VERDICT, _LABEL, _SECOND = pl.col("verdict"), pl.col("label"), pl.col("second_verdict")


def table_cases(table: Table, findings: Sequence[Finding]) -> list[CaseList]:
    """Return every list of cases that the table gives, by kind. A list of disagreements may be empty."""
    lists = list(_splits(table))
    repeated = table.verdicts["trial"].n_unique() > 1
    nulls = table.verdicts.filter(_VERDICT.is_null())
    for judge, scale in table.judges_and_scales():
        mine = {f.check: f for f in findings if (f.judge, f.scale) == (judge, str(scale))}
        lists += compared(table, judge, scale, mine.get("agreement"))
        lists.append(_nulls(table, nulls, judge, scale))
        probed = set(table.probes.filter(judge=judge)["probe"])
        if scale == PAIR and "position" not in probed:
            lists += _orders(table, judge)
        if repeated and "stability" not in probed:
            lists.append(_trials(table, judge, scale))
        lists += [
            (_in_patterns if f.check == error_patterns.CHECK.id else _probe_failures)(table, f, judge, scale)
            for f in mine.values()
            if f.failing
        ]
    lists = [replace(each, rows=table.shown(each.rows)) for each in lists]
    kept = [each for each in lists if len(each) or each.kind is Kind.DISAGREEMENT]
    return sorted(kept, key=lambda each: list(Kind).index(each.kind))


def diff_cases(flips: pl.DataFrame, check: str = "flips") -> list[CaseList]:
    """Return the lists for a frame of `diff`'s flips, which is what `flips.csv` holds."""
    own = schema.present(flips, *COLUMNS)
    cases = flips.drop("judge", "check", *own, strict=False).with_row_index("case")
    rows = flips.select("judge", "scale", *own).with_row_index("case")
    return [
        CaseList(Kind.FLIP, check, judge, Scale.parse(scale), cases, part, ("Old", "New"))
        for (judge, scale), part in rows.partition_by(
            "judge", "scale", as_dict=True, include_key=False
        ).items()
    ]


def compared(table: Table, judge: str, scale: Scale, finding: Finding | None = None) -> list[CaseList]:
    """Return the cases that `agreement` counts as wrong, and then the others. With no labels, neither."""
    if table.labels.is_empty():
        return []
    rows = against_labels(table.graded(judge, scale).select(GRADED), scale)
    if rows.is_empty():
        return []
    figures = finding.figures if finding else []
    matrix = next((f for f in figures if isinstance(f, Matrix) and f.shows == "counts"), None)
    cell = _cell(scale, matrix.rows) if matrix and matrix.rows else {}
    if finding and "length" not in table.cases.columns and any("length" in m.where for m in finding.metrics):
        rows = _with_lengths(table, rows)
    wrong, kept = pl.col("miss") >= 0.5, schema.present(rows, "case", "verdict", "label", LENGTH)
    errors = rows.filter(wrong).select(*kept, "rationale", error_kind=_error_kind(scale), **cell)
    others = rows.select(*kept, "miss").filter(~wrong).select(*kept, **cell)
    return [
        CaseList(Kind.DISAGREEMENT, "agreement", judge, scale, table.cases, errors),
        CaseList(Kind.AGREEMENT, "agreement", judge, scale, table.cases, others),
    ]


def _with_lengths(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with the slice by length that each is in."""
    parts = list(slices.slices(table, rows.select("case", "cluster"), ["length"], []))
    names = pl.Enum([part.value for part in parts])
    found = [part.rows.select("case", pl.lit(part.value, names).alias(LENGTH)) for part in parts]
    return with_matching(rows, pl.concat(found), "case") if found else rows


def _error_kind(scale: Scale) -> pl.Expr:
    kind = pl.when(_VERDICT.is_null()).then(pl.lit("no verdict"))
    if scale.kind == "pair":
        return (
            kind.when(_VERDICT == 0)
            .then(pl.lit("no winner"))
            .when(_LABEL == 0)
            .then(pl.lit("missed tie"))
            .otherwise(pl.lit("wrong winner"))
        )
    higher, lower = ("wrongly met", "wrongly unmet") if scale == BINARY else ("too high", "too low")
    return kind.when(_VERDICT > _LABEL).then(pl.lit(higher)).otherwise(pl.lit(lower))


def _cell(scale: Scale, names: Sequence[str]) -> dict[str, pl.Expr]:
    """The row and column of a case in a matrix of labels against verdicts whose rows have those names."""

    def index(value: pl.Expr) -> pl.Expr:
        if scale.kind == "pair":
            found = 1 - value.sign()
        elif scale == BINARY:
            found = value == 0
        elif " to " in names[0]:
            found = (scale.unit(value) * len(names) + 1e-9).floor().clip(0, len(names) - 1)
        else:
            found = (value - scale.low + 0.5).floor()
        return found.cast(pl.Int16, strict=False)

    shared = (_VERDICT % 1 != 0) & pl.lit(scale == BINARY)
    return {"_row": index(_LABEL), "_column": index(_VERDICT), "_shared": shared}


def _on_scale(table: Table, rows: pl.DataFrame, scale: Scale) -> pl.DataFrame:
    return rows.filter(table.cases["scale"].gather(rows["case"]) == str(scale))


def _labelled(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    return with_matching(rows, table.consensus.select("case", "label"), "case")


def _nulls(table: Table, nulls: pl.DataFrame, judge: str, scale: Scale) -> CaseList:
    rows = nulls.filter(schema.was_asked(), judge=judge)
    reason = schema.null_reason().str.replace_all("_", " ")
    rows = rows.select("case", "trial", "order", "rationale", "error", error_kind=reason)
    rows = _labelled(table, _on_scale(table, rows, scale))
    return CaseList(Kind.NULL, "coverage", judge, scale, table.cases, rows)


def _orders(table: Table, judge: str) -> list[CaseList]:
    """Pairs that were judged in both orders: those whose verdict changed, and the others."""
    graded = table.graded(judge, PAIR).select("case", "order", "verdict", "rationale", "label")
    swapped = graded.filter(order="ba").select("case", second_verdict="verdict", second_rationale="rationale")
    as_held = graded.filter(pl.col("order").ne_missing("ba")).unique("case", keep="last", maintain_order=True)
    pairs = as_held.drop("order").join(swapped, on="case", maintain_order="left")
    pairs = pairs.drop_nulls(["verdict", "second_verdict"]).with_columns(
        _row=(1 - _VERDICT.sign()).cast(pl.Int16), _column=(1 - _SECOND.sign()).cast(pl.Int16)
    )
    kind = (
        pl.when(_VERDICT * _SECOND == 0)
        .then(pl.lit("tie in one order"))
        .when(_VERDICT > 0)
        .then(pl.lit("first shown wins"))
        .otherwise(pl.lit("second shown wins"))
    )
    same = _VERDICT.sign() == _SECOND.sign()
    sides = ("a shown first", "b shown first")
    parts = {
        Kind.FLIP: pairs.filter(~same).with_columns(error_kind=kind),
        Kind.CONSISTENT: pairs.filter(same),
    }
    return [CaseList(of, "position", judge, PAIR, table.cases, rows, sides) for of, rows in parts.items()]


def _trials(table: Table, judge: str, scale: Scale) -> CaseList:
    """Recorded verdicts that changed from one trial to the next."""
    rows = table.verdicts.filter(_VERDICT.is_not_null(), judge=judge)
    rows = _on_scale(table, rows.select("case", "order", "trial", "verdict", "rationale"), scale)
    same_case = pl.all_horizontal(pl.col(c).eq_missing(pl.col(c).shift(-1)) for c in ("case", "order"))
    rows = (
        rows.sort("case", "order", "trial")
        .with_columns(second_verdict=_VERDICT.shift(-1), second_rationale=pl.col("rationale").shift(-1))
        .filter(same_case, differ(scale.unit(_VERDICT), scale.unit(_SECOND), scale))
        .with_columns(error_kind=pl.lit("changed between trials"))
    )
    sides = ("One trial", "The next")
    return CaseList(Kind.FLIP, "stability", judge, scale, table.cases, _labelled(table, rows), sides)


def _in_patterns(table: Table, finding: Finding, judge: str, scale: Scale) -> CaseList:
    cases = pl.DataFrame(finding.failing, schema={"case": pl.UInt32, "error_kind": pl.String}, orient="row")
    rows = against_labels(table.graded(judge, scale).select(GRADED), scale)
    rows = cases.join(rows.select("case", "verdict", "label", "rationale"), on="case", maintain_order="left")
    return CaseList(Kind.PATTERN, finding.check, judge, scale, table.cases, rows)


def _probe_failures(table: Table, finding: Finding, judge: str, scale: Scale) -> CaseList:
    failing = pl.DataFrame(finding.failing, schema={"case": pl.UInt32, "variant": pl.String}, orient="row")
    mine = table.probes.filter(judge=judge)
    altered = mine.filter(probe=finding.check).select(
        "case",
        "variant",
        *(pl.col(column).alias(name) for column, name in ALTERED.items()),
        second_verdict="verdict",
        second_rationale="rationale",
    )
    rows = failing.join(altered.unique(["case", "variant"]), on=["case", "variant"], maintain_order="left")
    first = baseline_verdicts(table, judge, scale, rows["case"]).select("case", "verdict", "rationale")
    control = mine.filter(probe=CONTROL).select("case", control_verdict="verdict")
    rows = schema.looked_up(
        schema.looked_up(rows, first, "case"), control.unique("case", keep="first"), "case"
    )
    # A probe's row holds every text as it was shown. Keep those that it changed, with "" for one removed.
    rows = rows.with_columns(
        *(
            pl.when(_is_changed(table, rows[name], table.cases[column].gather(rows["case"])))
            .then(pl.col(name).fill_null(""))
            .alias(name)
            for column, name in ALTERED.items()
        ),
        error_kind=pl.col("variant").str.replace_all("_", " "),
    )
    unused = [name for name in ALTERED.values() if not rows[name].count()]
    rows = _labelled(table, rows.drop("variant", *unused))
    sides = ("Original", "Altered")
    return CaseList(Kind.PROBE, finding.check, judge, scale, table.cases, rows, sides, table.texts)


def _is_changed(table: Table, shown: pl.Series, original: pl.Series) -> pl.Series:
    if not table.texts:
        return shown.ne_missing(original)
    changed = [table.texts.unpack(shown[row]) != original[row] for row in range(shown.len())]
    return pl.Series(changed, dtype=pl.Boolean)


def _splits(table: Table) -> Iterator[CaseList]:
    """Cases whose annotators took different sides, or gave scores as far apart as an error is."""
    several = table.labels.select("case", "annotator", "label").filter(table.has_rival_label)
    for scale in table.scales if several.height else ():
        labels = _on_scale(table, several, scale)
        value = _LABEL if scale.kind == "numeric" else _LABEL.sign()
        least = FAR * (scale.high - scale.low) if scale.kind == "numeric" else 1
        labels = labels.filter((value.max() - value.min()).over("case") >= least - 1e-9)
        vote = pl.concat_str("annotator", "label", separator=": ", ignore_nulls=True)
        votes = labels.with_columns(spelled(labels["label"], scale)).select("case", labels=vote)
        rows = _labelled(table, votes.group_by("case").agg(pl.col("labels").str.join("; ")).sort("case"))
        kind = pl.when(_LABEL.is_null()).then(pl.lit("evenly split")).otherwise(pl.lit("not unanimous"))
        yield CaseList(Kind.SPLIT, "agreement", None, scale, table.cases, rows.with_columns(error_kind=kind))

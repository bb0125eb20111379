"""From readers' rows to a table."""

from collections.abc import Sequence

import polars as pl

from voirdire.errors import InputError
from voirdire.options import ReadOptions
from voirdire.table import oddities, schema, values
from voirdire.table.conflicts import agreed, folded, per_case
from voirdire.table.matching import combine
from voirdire.table.places import FILE, first, place, places
from voirdire.table.preparing import IS_VERDICT, OWN, prepare
from voirdire.table.scale import tidy
from voirdire.table.source import Source
from voirdire.table.table import Table
from voirdire.table.text import marks
from voirdire.text import quoted

_VERDICT_KEY = ("case", "judge", "trial", "order")
_SPELLED = pl.Schema((column, pl.String()) for column in schema.COLUMNS if column not in schema.PROBE_MARKS)


def build_table(sources: Sequence[Source], options: ReadOptions = ReadOptions()) -> Table:  # noqa: B008
    """Separate the sources' rows into cases, verdicts, labels and probe rows, and read their values."""
    rows, probe_rows = _combined(sources)
    rows = values.read_weights(values.mapped(_named_overall(rows, options.overall), options.values))
    rows, warnings = _numbered(rows)
    cases, row_extras = _cases(rows)
    scales, inferred = values.scales_of(cases, rows, options.scale)
    warnings += oddities.of_weights(rows, cases)
    cases = cases.with_columns(pl.col("weight").fill_null(1.0), scale=scales)
    # Even an empty column takes room in each copy, so the cases' own go no further.
    rows = rows.drop(c for c in cases.columns if c != "case").with_columns(scale=scales.gather(rows["case"]))

    verdicts = values.read_verdicts(rows)
    values.require_readable(verdicts)
    labels = values.read_labels(rows)
    warnings += oddities.of_label_files(sources)
    warnings += oddities.of_verdicts(verdicts, _VERDICT_KEY)
    warnings += oddities.of_inferred_scales(verdicts) if inferred else []
    verdicts = folded(verdicts, _VERDICT_KEY, "verdict")
    labels = folded(labels.sort(IS_VERDICT, maintain_order=True), ("case", "annotator"), "label")
    # A passed-through column that differs within a case stays with its row's verdict, else with its label.
    of_labels = [c for c in row_extras if labels.filter(~pl.col(IS_VERDICT))[c].is_not_null().any()]
    of_verdicts = [c for c in row_extras if verdicts[c].is_not_null().any()]
    return Table(
        cases=cases,
        verdicts=_ungraded_dropped(verdicts).select(*schema.VERDICTS, *of_verdicts),
        labels=labels.select(*schema.LABELS, *of_labels).sort("case", maintain_order=True),
        probes=_probes(probe_rows, cases, options),
        notes=(
            *dict.fromkeys(note for source in sources for note in source.notes),
            _scale_note(cases, inferred),
        ),
        warnings=tuple(warnings),
        withheld=_only_beside_labels(sources, cases),
        graders=tuple(grader for source in sources for grader in source.graders),
    )


def _combined(sources: Sequence[Source]) -> tuple[pl.DataFrame, pl.DataFrame]:
    files = pl.Enum(list(dict.fromkeys(source.name for source in sources)))
    filled = [source for source in sources if source.frame.height]
    several = len({source.name for source in filled if not source.labels_only}) > 1
    prepared = [prepare(source, files, f"{source.name}:" if several else "") for source in filled]
    parts = [part for part, _ in prepared if part.rows.height]
    if not any(part.rows[OWN].any() for part in parts):
        names = ", ".join(dict.fromkeys(source.name for source in sources if not source.labels_only))
        raise InputError(
            f"{names or 'the input'}: there are no rows to read. Give a file with at least one case."
        )
    rows = schema.conform(combine(parts), _SPELLED)
    has_pairs = any(part.holds(side) for part in parts for side in ("system_a", "response_a"))
    if not has_pairs and not rows["order"].str.to_lowercase().is_in(["ab", "ba"]).all():
        # Without pairs, a column of this name that holds other values is the user's own.
        rows = rows.with_columns(order_=pl.col("order"), order=pl.lit(None, pl.String))
    return rows, pl.concat([probes for _, probes in prepared], how="diagonal_relaxed")


def _named_overall(rows: pl.DataFrame, name: str | None) -> pl.DataFrame:
    def called(column: str, text: str) -> pl.Expr:
        alike = rows[column].filter(rows[column].str.len_bytes() <= 2 * len(text.encode())).unique()
        return pl.col(column).is_in([spelling for spelling in alike if tidy(spelling) == tidy(text)])

    overall = pl.lit(schema.OVERALL)
    wanted = called("criterion", name or schema.OVERALL) | called("criterion_id", name or schema.OVERALL)
    if name and first(rows, wanted) is None:
        known = ", ".join(
            quoted(c, 30) for c in rows["criterion_id"].drop_nulls().unique(maintain_order=True)[:8]
        )
        raise InputError(f"--overall {quoted(name)} is no criterion of this data. It has: {known or 'none'}.")
    return rows.with_columns(
        criterion_id=pl.when(wanted).then(overall).otherwise("criterion_id"),
        criterion=pl.when(called("criterion", schema.OVERALL)).then(overall).otherwise("criterion"),
    )


def _numbered(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """`rows` with their `case`, less the labels that match no case, which a warning names."""
    key = [column for column in schema.CASE_KEY if rows[column].null_count() < rows.height]
    keys = marks(rows.select(key))
    known = keys.filter(rows[OWN]).unique(maintain_order=True).with_row_index("case")
    case = keys.join(known, on=keys.columns, how="left", maintain_order="left")["case"]
    rows = rows.with_columns(case)
    if not case.null_count():
        return rows, []
    given = rows.filter(~pl.col(OWN) & pl.col("label").is_not_null())
    if row := first(given, pl.col("case").is_null().all().over(FILE)):
        ours = rows.row(rows[OWN].arg_true()[0], named=True)
        theirs, example = (", ".join(f"{c} {quoted(r[c], 30)}" for c in key if r[c]) for r in (row, ours))
        raise InputError(
            f"{place(row)}: neither this label nor any other in the file matches a row of the data. It has "
            f"{theirs}; the data starts with {example}. Use the same ids in both, or name them with --column."
        )
    lost = given.filter(pl.col("case").is_null())
    warning = f"{lost.height:,} of {given.height:,} labels match no row and were not used: {places(lost)}."
    return rows.filter(pl.col("case").is_not_null()), [warning] if lost.height else []


def _cases(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """One row per case, and the passed-through columns that differ within a case."""
    count = rows["case"].n_unique()
    own = [column for column in schema.CASES if column != "case"]
    extras = [c for c in rows.columns if c not in _SPELLED and c not in ("case", "probe") and c[:1] != "_"]
    extras = [column for column in extras if rows[column].null_count() < rows.height]
    if count == rows.height:
        return rows.select("case", *own, *extras), []
    columns = [agreed(rows, column, count) for column in own if rows[column].null_count() < rows.height]
    row_extras = []
    for column in extras:
        firsts, differs = per_case(rows, column, count)
        if differs.any():
            row_extras.append(column)
        else:
            columns.append(firsts)
    return schema.conform(pl.DataFrame(columns).with_row_index("case"), schema.CASES), row_extras


def _only_beside_labels(sources: Sequence[Source], cases: pl.DataFrame) -> tuple[str, ...]:
    of_data = {column for source in sources if not source.labels_only for column in source.frame.columns}
    of_labels = {column for source in sources if source.labels_only for column in source.frame.columns}
    return tuple(c for c in cases.columns if c not in schema.CASES and c in of_labels - of_data)


def _ungraded_dropped(verdicts: pl.DataFrame) -> pl.DataFrame:
    """A verdict column that is empty throughout, with no judge named, marks a table still to be graded."""
    blank = (pl.col("judge") == schema.RECORDED) & pl.col("error").eq_missing(str(schema.Null.MISSING))
    return verdicts.clear() if verdicts.select(blank.all()).item() else verdicts


def _scale_note(cases: pl.DataFrame, inferred: bool) -> str:
    criteria = cases.select("scale", "criterion_id").unique(maintain_order=True)
    each = criteria.group_by("scale", maintain_order=True).agg(pl.col("criterion_id").drop_nulls())
    described = []
    for scale, names in each.iter_rows():
        listed = (
            ", ".join(quoted(name, 30) for name in names) if len(names) <= 3 else f"{len(names):,} criteria"
        )
        described.append(f"{scale} for {listed}" if names and each.height > 1 else scale)
    return f"Scale: {'; '.join(described)}{' (inferred; --scale or a scale column sets it)' * inferred}."


def _probes(rows: pl.DataFrame, cases: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    if not rows.height:
        return schema.PROBES.to_frame()
    rows = schema.conform(rows, pl.Schema((column, pl.String()) for column in schema.COLUMNS))
    rows = rows.with_columns(
        pl.col("criterion_id").fill_null(pl.col("criterion")), pl.lit(True).alias(IS_VERDICT)
    )
    rows = values.mapped(_named_overall(rows, None), options.values)
    key = [column for column in schema.CASE_KEY if rows[column].null_count() < rows.height]
    known = cases.select("case", "scale", *key).filter(pl.struct(key).is_unique())
    rows = rows.drop("scale").join(known, on=key, how="left", nulls_equal=True, maintain_order="left")
    if row := first(rows, pl.col("case").is_null()):
        raise InputError(
            f"{place(row)}: this probe row matches no single case. It must keep its case's item, system, "
            "response_id and criterion_id, and the case's own row must be there too."
        )
    key = [*_VERDICT_KEY, "probe", "variant"]
    return folded(values.read_verdicts(rows), key, "verdict").select(*schema.PROBES)

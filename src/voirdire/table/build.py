"""Build a `Table` from readers' rows: number the cases, merge repeats, refuse conflicts, warn of oddities."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from voirdire.errors import InputError
from voirdire.options import ReadOptions
from voirdire.spelling import command_name, option
from voirdire.table import confidence, cutoffs, schema, scored, values
from voirdire.table.direction import direction_warnings, with_penalties
from voirdire.table.indexing import without_runs
from voirdire.table.joining import combine, prepare
from voirdire.table.questions import AmbiguousInputError, Choice, pointer_to_init
from voirdire.table.scale import Scale, tidy
from voirdire.table.schema import ROW, VERDICT_KEY
from voirdire.table.scoring import RESPONSE_KEY, is_overall
from voirdire.table.source import DEFINES_CASE, FILE, IS_VERDICT, Source, first_row, list_locations, location
from voirdire.table.steps import with_steps_apart
from voirdire.table.table import Table
from voirdire.table.text import distinct_rows, row_digests
from voirdire.table.warnings import scale_warnings, system_warnings
from voirdire.text import listed, quoted

_OF_VERDICTS = (schema.CONFIDENCE, *schema.SCORE_COLUMNS)
_LEFT = "_left"
_SCORES = (schema.SCORE, schema.FITTED_CUTOFF)
_CONFLICT_HINTS = {
    "verdict": "For different systems or judges, add a system or judge column.",
    "label": "If different people gave them, add an annotator column; if they are about different "
    "responses, a system or response_id column.",
    "criterion": "Give each criterion of an item its own criterion_id.",
    "prompt": "Give each prompt its own item, or each turn its own response_id.",
    "response": "Give each response its own response_id.",
}


def _relative_location(row: Mapping[str, Any], other: Mapping[str, Any]) -> str:
    """The location of `other`, without its file if that is the file of `row`."""
    return f"row {other[ROW]}" if row[FILE] == other[FILE] else location(other)


def _first_per_case(rows: pl.DataFrame, column: str, count: int) -> tuple[pl.Series, pl.Series]:
    """Each case's first value in that column, and for each row whether it holds another."""
    values = rows[column]
    case = rows["case"].to_numpy()
    filled = np.flatnonzero(values.is_not_null().to_numpy())
    earliest = np.full(count, rows.height)
    np.minimum.at(earliest, case[filled], filled)
    firsts = values.gather(pl.Series(earliest).replace(rows.height, None))
    return firsts, (values != firsts.gather(rows["case"])).fill_null(False)


def _consistent_values(rows: pl.DataFrame, column: str, count: int) -> pl.Series:
    """Return each case's value in `column`. Rows of one case that disagree are an error."""
    firsts, differs = _first_per_case(rows, column, count)
    for row in rows.filter(differs).iter_rows(named=True):
        earlier = firsts[row["case"]]
        if str(row[column]).split() != str(earlier).split():
            other = first_row(rows, (pl.col("case") == row["case"]) & pl.col(column).is_not_null()) or row
            fix = _CONFLICT_HINTS.get(column.removesuffix("_a").removesuffix("_b"), "")
            raise AmbiguousInputError(
                f"{location(row)}: {column} {quoted(row[column])} conflicts with {quoted(earlier)} in "
                f"{_relative_location(row, other)}, which is about the same case. "
                f"{_systems_hint(row, other) * (column == 'response')}{fix or 'Correct one of them.'}",
                row[FILE],
            )
    return firsts


def _systems_hint(row: Mapping[str, Any], other: Mapping[str, Any]) -> str:
    if row[FILE] == other[FILE]:
        return ""
    return (
        f"If each file is one system, use {option('columns', {'system': schema.AUTO})}, or for an old and a "
        f"new version, {command_name('compare')}. "
    )


def _deduplicated(rows: pl.DataFrame, key: Sequence[str], column: str) -> pl.DataFrame:
    """Keep one row per key, preferring one with a value. Two different values are an error."""
    if rows["case"].n_unique() == rows.height or not rows.select(key).is_duplicated().any():
        return rows
    value = pl.col(column)
    slim = rows.select(*key, column).with_row_index("at")
    kept = slim.sort(value.is_null(), maintain_order=True).unique(key, keep="first")
    both = slim.join(kept, on=key, nulls_equal=True, maintain_order="left")
    if clash := first_row(both, value != pl.col(f"{column}_right")):
        row, other = (rows.row(clash[at], named=True) for at in ("at", "at_right"))
        hint, choices = _duplicate_hint(rows, key) if column == "verdict" else ("", [])
        apart = f"{_systems_hint(row, other)}{hint} " * bool(hint) + _CONFLICT_HINTS[column]
        show = Scale.parse(row["scale"]).show
        raise AmbiguousInputError(
            f"{location(row)}: {column} {quoted(show(row[column]))} conflicts with "
            f"{quoted(show(other[column]))} in {_relative_location(row, other)}, a duplicate with the "
            f"same item, response and criterion. {apart} Otherwise remove one.",
            row[FILE],
            choices,
        )
    return rows[kept["at"].sort()]


def _duplicate_hint(rows: pl.DataFrame, key: Sequence[str]) -> tuple[str, list[Choice]]:
    """Advise how to tell apart verdicts that share a key: by a column that does so, else by order.

    Nothing shows what that column stands for, so each meaning is offered.
    """
    repeats = rows.filter(pl.struct(key).is_duplicated()).head(10_000)
    taken = (*schema.COLUMNS, *key, "spelled", *schema.OF_ONE_VERDICT, schema.TRAITS, *_OF_VERDICTS)
    numbering = (
        column
        for column in rows.columns
        if column not in taken and column[:1] != "_"
        if _is_naming(repeats[column].cast(pl.String))
        and not repeats.select(*key, column).is_duplicated().any()
    )
    by = next(numbering, schema.AUTO)
    meanings = {"response_id": "separate rollouts", "trial": "repeats by the judge"}
    if by != schema.AUTO:
        meanings = {"criterion_id": "different criteria", "system": "different systems", **meanings}
    each = (f"{meaning}, {option('columns', {ours: by})}" for ours, meaning in meanings.items())
    return f"If they are {'; if '.join(each)}.", [{"columns": {ours: by}} for ours in meanings]


def _is_naming(cells: pl.Series) -> bool:
    """Whether the cells are small numbers, or short names that recur."""
    are_names = cells.str.contains(r"^[^\s.]{1,40}$").all() and 2 * cells.n_unique() <= cells.len()
    return bool(are_names or cells.str.contains(r"^[0-9]{1,3}$").all())


def _weight_warnings(rows: pl.DataFrame, cases: pl.DataFrame) -> Iterator[str]:
    if cases["weight"].null_count() == cases.height:
        return
    scored = cases.select("case", "weight", "criterion", *schema.CASE_KEY).filter(~is_overall())
    is_merit = pl.col("weight").fill_null(1) > 0
    no_positive = ~is_merit.any().over(RESPONSE_KEY) & is_merit.any()
    for odd, what in (
        (pl.col("weight").is_null(), "The weight is empty or NaN, and counts as 1, in"),
        (no_positive, "A response whose weights are all zero or negative has no score:"),
    ):
        if (found := scored.filter(odd)["case"]).len():
            yield f"{what} {list_locations(rows.filter(pl.col('case').is_in(found.implode())))}."


def _label_file_warnings(sources: Sequence[Source]) -> Iterator[str]:
    for source in sources:
        if source.labels_only and "label" in source.frame.columns and not source.frame["label"].count():
            yield f"{source.name}: its label column is empty, so it adds no labels. Fill it in and save it."


def _verdict_warnings(verdicts: pl.DataFrame) -> Iterator[str]:
    key = [*VERDICT_KEY, "annotator"]
    has_several = verdicts["case"].n_unique() < verdicts.height
    if has_several and (repeats := verdicts.filter(~pl.struct(key).is_first_distinct())).height:
        yield (
            f"Duplicate rows that repeat an earlier verdict count once: {list_locations(repeats)}. "
            + _duplicate_hint(verdicts, key)[0]
        )
    if (both := verdicts.filter(pl.col("verdict").is_not_null() & pl.col("error").is_not_null())).height:
        yield (
            f"A verdict stands beside an error, and was used, in {list_locations(both)}. "
            "If it is a fallback value, empty the cell so that it counts as missing."
        )


_TEXT_SCHEMA = schema.of_text(*(column for column in schema.COLUMNS if column not in schema.PROBE_COLUMNS))


def build_table(sources: Sequence[Source], options: ReadOptions = ReadOptions()) -> Table:  # noqa: B008
    """Separate the sources' rows into cases, verdicts, labels and probe rows, and read their values."""
    rows, probe_rows = _combined(sources)
    rows = values.read_weights(values.map_values(_named_overall(rows, options.overall), options.values))
    rows, step_notes = with_steps_apart(rows)
    rows, warnings = _number_cases(rows)
    rows = scored.without_label_scales(rows, options.scale)
    cases, row_extras = _cases(rows := _left_marked(rows))
    scales, inferred = values.resolve_scales(cases, rows, options.scale)
    stated = cases["scale"].is_not_null() | (options.scale is not None)
    warnings += (*_weight_warnings(rows, cases), *system_warnings(rows))
    cases = cases.with_columns(pl.col("weight").fill_null(1.0), scale=scales)
    cases, rows = scored.with_scores(cases, rows, stated, options)
    verdict_names = [source.verdict_name for source in sources if source.verdict_name]
    cases, unknown_penalties = with_penalties(cases, options, verdict_names)
    # Even an empty column takes room in each copy, so the cases' own go no further.
    rows = confidence.with_cells(rows).drop((c for c in cases.columns if c != "case"), strict=False)
    rows = rows.with_columns(scale=cases["scale"].gather(rows["case"]))

    verdicts = scored.as_scored(values.read_verdicts(rows))
    rows, stray_labels = values.without_stray_labels(rows) if inferred else (rows, [])
    values.require_readable(verdicts, rows)
    labels = values.read_labels(rows)
    decisions = labels.filter(_LEFT).unique(["case", "annotator"], keep="last", maintain_order=True)
    labels = labels.filter(~pl.col(_LEFT))
    pointer = pointer_to_init(sources[0].name)
    warnings += (doubt + pointer for doubt in direction_warnings(cases, verdicts, verdict_names))
    warnings += (*unknown_penalties, *stray_labels, *values.unknown_word_warnings(verdicts))
    warnings += _label_file_warnings(sources)
    warnings += _verdict_warnings(verdicts)
    warnings += scale_warnings(cases, verdicts, labels) if inferred else []
    verdicts = _deduplicated(verdicts, VERDICT_KEY, "verdict")
    labels = _deduplicated(labels.sort(IS_VERDICT, maintain_order=True), ("case", "annotator"), "label")
    # A passed-through column that differs within a case stays with its row's verdict, else with its label.
    of_labels = [c for c in row_extras if labels.filter(~pl.col(IS_VERDICT))[c].is_not_null().any()]
    of_labels = [c for c in of_labels if c not in schema.OF_ONE_VERDICT]
    of_labels += [schema.LABEL_SCORE] * schema.has_values(labels, schema.LABEL_SCORE)
    of_verdicts = [c for c in (*row_extras, *_SCORES) if schema.has_values(verdicts, c)]
    verdicts = _ungraded_dropped(verdicts)
    chances, chance_notes, chance_warnings = confidence.read_confidence(verdicts)
    warnings += chance_warnings
    verdicts = confidence.with_confidence(verdicts.select(*schema.VERDICTS, *of_verdicts), chances)
    table = Table(
        cases=confidence.restored(cases),
        verdicts=verdicts,
        labels=labels.select(*schema.LABELS, *of_labels).sort("case", maintain_order=True),
        decisions=decisions.select(*schema.LABELS),
        probes=_probes(probe_rows, cases, options),
        notes=(
            *dict.fromkeys(note for source in sources for note in source.notes),
            _scale_note(cases, inferred),
            *_penalty_note(options.lower_is_better),
            *chance_notes,
            *step_notes,
        ),
        warnings=(*(warning for source in sources for warning in source.warnings), *warnings),
        withheld=_label_only_columns(sources, cases),
        graders=tuple(grader for source in sources for grader in source.graders),
    )
    table = cutoffs.with_cutoffs(table, options.cutoff)
    return replace(table, warnings=(*table.warnings, *cutoffs.cutoff_warnings(table)))


def _combined(sources: Sequence[Source]) -> tuple[pl.DataFrame, pl.DataFrame]:
    files = pl.Enum(list(dict.fromkeys(source.name for source in sources)))
    filled = [source for source in sources if source.frame.height]
    several = len({source.name for source in filled if not source.labels_only}) > 1
    prepared = [prepare(source, files, f"{source.name}:" if several else "") for source in filled]
    parts = [part for part, _ in prepared if part.rows.height]
    if not any(part.rows[DEFINES_CASE].any() for part in parts):
        names = ", ".join(dict.fromkeys(source.name for source in sources if not source.labels_only))
        raise InputError(
            f"{names or 'the input'}: there are no rows to read. Give a file with at least one case."
        )
    rows = schema.conform(combine(parts), _TEXT_SCHEMA)
    has_pairs = any(part.holds(side) for part in parts for side in ("system_a", "response_a"))
    if not has_pairs and not rows["order"].str.to_lowercase().is_in(["ab", "ba"]).all():
        # Without pairs, a column of this name that holds other values is the user's own.
        rows = rows.with_columns(order_=pl.col("order"), order=pl.lit(None, pl.String))
    return rows, pl.concat([probes for _, probes in prepared], how="diagonal_relaxed")


def _left_marked(rows: pl.DataFrame) -> pl.DataFrame:
    """Say in `_LEFT` whether each row was served to an annotator because a judge left it."""
    if schema.LABELLED_AS not in rows.columns:
        return rows.with_columns(pl.lit(False).alias(_LEFT))
    is_left = pl.col(schema.LABELLED_AS).cast(pl.String).eq_missing(schema.LEFT)
    return rows.with_columns(is_left.alias(_LEFT), pl.when(~is_left).then(schema.LABELLED_AS))


def _named_overall(rows: pl.DataFrame, name: str | None) -> pl.DataFrame:
    def called(column: str, text: str) -> pl.Expr:
        alike = rows[column].filter(rows[column].str.len_bytes() <= 2 * len(text.encode())).unique()
        return pl.col(column).is_in([spelling for spelling in alike if tidy(spelling) == tidy(text)])

    overall = pl.lit(schema.OVERALL)
    wanted = called("criterion", name or schema.OVERALL) | called("criterion_id", name or schema.OVERALL)
    if name and first_row(rows, wanted) is None:
        known = ", ".join(
            quoted(c, 30) for c in rows["criterion_id"].drop_nulls().unique(maintain_order=True)[:8]
        )
        raise InputError(
            f"{option('overall')} {quoted(name)} is no criterion of this data. It has: {known or 'none'}."
        )
    return rows.with_columns(
        criterion_id=pl.when(wanted).then(overall).otherwise("criterion_id"),
        criterion=pl.when(called("criterion", schema.OVERALL)).then(overall).otherwise("criterion"),
    )


def _number_cases(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """`rows` with their `case`, less the labels that match no case, which a warning names."""
    key = [column for column in schema.CASE_KEY if schema.has_values(rows, column)]
    if rows[DEFINES_CASE].all():
        return rows.with_columns(case=distinct_rows(rows.select(key))[1]), []
    keys = row_digests(rows.select(key))
    known = keys.filter(rows[DEFINES_CASE]).unique(maintain_order=True).with_row_index("case")
    case = schema.looked_up(keys, known, *keys.columns)["case"]
    rows = rows.with_columns(case)
    if not case.null_count():
        return rows, []
    given = rows.filter(~pl.col(DEFINES_CASE) & pl.col("label").is_not_null())
    if row := first_row(given, pl.col("case").is_null().all().over(FILE)):
        ours = rows.row(rows[DEFINES_CASE].arg_true()[0], named=True)
        theirs, example = (", ".join(f"{c} {quoted(r[c], 30)}" for c in key if r[c]) for r in (row, ours))
        raise InputError(
            f"{location(row)}: neither this label nor any other in the file matches a row of the data. "
            f"It has {theirs}; the data starts with {example}. "
            f"Use the same ids in both, or name them with {option('columns')}."
        )
    lost = given.filter(pl.col("case").is_null())
    warning = (
        f"{lost.height:,} of {given.height:,} labels match no row and were not used: {list_locations(lost)}."
    )
    return rows.filter(pl.col("case").is_not_null()), [warning] if lost.height else []


def _cases(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """One row per case, and the passed-through columns that differ within a case."""
    count = rows["case"].n_unique()
    own = [column for column in schema.CASES if column != "case"]
    extras = [c for c in rows.columns if c not in (*_TEXT_SCHEMA, "case", "probe") and c[:1] != "_"]
    extras = [column for column in extras if schema.has_values(rows, column)]
    extras = [column for column in extras if column not in (*_SCORES, schema.LABEL_SCORE)]
    row_extras = [column for column in extras if column in schema.OF_ONE_VERDICT]
    extras = [column for column in extras if column not in row_extras]
    if count == rows.height:
        return rows.select("case", *own, *extras), row_extras
    columns = [_consistent_values(rows, column, count) for column in own if schema.has_values(rows, column)]
    for column in extras:
        firsts, differs = _first_per_case(rows, column, count)
        if differs.any():
            row_extras.append(column)
        else:
            columns.append(firsts)
    return schema.conform(pl.DataFrame(columns).with_row_index("case"), schema.CASES), row_extras


def _label_only_columns(sources: Sequence[Source], cases: pl.DataFrame) -> tuple[str, ...]:
    of_data = {column for source in sources if not source.labels_only for column in source.frame.columns}
    of_labels = {column for source in sources if source.labels_only for column in source.frame.columns}
    return tuple(c for c in cases.columns if c not in schema.CASES and c in of_labels - of_data)


def _ungraded_dropped(verdicts: pl.DataFrame) -> pl.DataFrame:
    """A verdict column that is empty throughout, with no judge named, marks a table still to be graded."""
    blank = (pl.col("judge") == schema.RECORDED) & pl.col("error").eq_missing(str(schema.Null.MISSING))
    return verdicts.clear() if verdicts.select(blank.all()).item() else verdicts


def _scale_note(cases: pl.DataFrame, inferred: bool) -> str:
    criteria = without_runs(cases.select("scale", "criterion_id")).unique(maintain_order=True)
    each = criteria.group_by("scale", maintain_order=True).agg(pl.col("criterion_id").drop_nulls())
    described = []
    for scale, names in each.iter_rows():
        listed = (
            ", ".join(quoted(name, 30) for name in names) if len(names) <= 3 else f"{len(names):,} criteria"
        )
        described.append(f"{scale} for {listed}" if names and each.height > 1 else scale)
    how = f" (inferred; {option('scale')} or a scale column sets it)" if inferred else ""
    return f"Scale: {'; '.join(described)}{how}."


def _penalty_note(names: Sequence[str]) -> list[str]:
    return (
        [f"Lower is better on {listed(names)}: each is a penalty, with a negative weight."] if names else []
    )


def _probes(rows: pl.DataFrame, cases: pl.DataFrame, options: ReadOptions) -> pl.DataFrame:
    if not rows.height:
        return schema.PROBES.to_frame()
    rows = schema.conform(rows, schema.of_text(*schema.COLUMNS))
    rows = rows.with_columns(
        pl.col("criterion_id").fill_null(pl.col("criterion")), pl.lit(True).alias(IS_VERDICT)
    )
    rows = values.map_values(_named_overall(rows, None), options.values)
    key = [column for column in schema.CASE_KEY if schema.has_values(rows, column)]
    known = cases.select("case", "scale", *key).filter(pl.struct(key).is_unique())
    rows = schema.looked_up(rows.drop("scale"), known, *key)
    if row := first_row(rows, pl.col("case").is_null()):
        raise InputError(
            f"{location(row)}: this probe row matches no single case. It must keep its case's item, system, "
            "response_id and criterion_id, and the case's own row must be there too."
        )
    key = [*VERDICT_KEY, "probe", "variant"]
    return _deduplicated(values.read_verdicts(rows), key, "verdict").select(*schema.PROBES)

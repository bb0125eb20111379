"""Files of labels for two versions: which version each label is about."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import polars as pl

from voirdire.commands.compare.pairing import NEW, OLD, Say, Version
from voirdire.errors import InputError
from voirdire.formats.containers import raw
from voirdire.formats.labels import as_labels
from voirdire.formats.loading import read_label_sources
from voirdire.options import ReadOptions
from voirdire.spelling import option
from voirdire.table import schema
from voirdire.table.build import build_table
from voirdire.table.source import Source
from voirdire.text import counted, listed

_SYSTEM = pl.col("system")
_ADD_SYSTEM = f'Add a system column that says "{OLD}" or "{NEW}".'


def with_labels(
    versions: Sequence[Version], options: ReadOptions, warn: Say
) -> tuple[list[Version], list[Any]]:
    """Return the versions with the labels of `options`, and those inputs that name each label's version."""
    versions, by_role = list(versions), []
    for given in options.labels:
        sources, inputs = read_label_sources(given, [v.table for v in versions], options)
        for source in sources:
            for index, labels in enumerate(_dealt(source, versions, options, warn)):
                table = versions[index].table
                both = pl.concat([table.labels, labels], how="diagonal_relaxed")
                both = both.unique(["case", "annotator"], keep="last", maintain_order=True).sort("case")
                table = replace(table, labels=both, inputs=(*table.inputs, *inputs))
                versions[index] = replace(versions[index], table=table)
        if all(_names_roles(source.frame) for source in sources):
            by_role.append(given)
    return versions, by_role


def _names_roles(rows: pl.DataFrame) -> bool:
    return schema.has_values(rows, "system") and rows["system"].str.contains(f"^({OLD}|{NEW})(/|$)").all()


def _dealt(
    source: Source, versions: Sequence[Version], options: ReadOptions, warn: Say
) -> list[pl.DataFrame]:
    """Return the source's labels on each version's cases."""
    rows = source.frame
    for warning in source.warnings:
        warn(warning)
    column = "label" if schema.has_values(rows, "label") else "verdict"
    if not schema.has_values(rows, column):
        warn(f"{source.name}: it holds no labels. Fill in its label column and save it.")
        return []
    if _names_roles(rows) and _are_crossed(versions):
        if not {"response", "response_id"} & set(rows.columns):
            raise InputError(
                f'{source.name}: "{OLD}" and "{NEW}" could mean the order of the files or their own names, '
                "which say the opposite. Give the files the other way round, or add a response column."
            )
        source = replace(source, frame=(rows := rows.drop("system")))
    parts = [_rows_about(rows, version, versions) for version in versions]
    is_named = sum(part.height for part in parts) <= rows.height
    found = [_on_cases(replace(source, frame=p), v, options) for p, v in zip(parts, versions, strict=True)]
    labels, problems = [each[0] for each in found], [each[1] for each in found]
    counts = [each.height for each in labels]
    if not any(counts):
        systems = rows.get_column("system", default=pl.Series()).drop_nulls().unique(maintain_order=True)
        raise InputError(
            next((each[0] for each in problems if each), None)
            or f"{source.name}: its systems, {listed(systems, 4)}, name neither version. {_ADD_SYSTEM}"
        )
    if is_named:
        if unnamed := rows[column].count() - sum(part[column].count() for part in parts):
            warn(f"{source.name}: left out {counted(unnamed, 'label')} whose system is neither version.")
        for problem in (problem for each in problems for problem in each):
            warn(problem)
        return labels
    # With no version named, a label belongs where its response is.
    given = rows[column].count()
    if counts[0] == counts[1] >= given and not _same_responses(versions, labels):
        raise InputError(f"{source.name}: nothing says which version its labels are about. {_ADD_SYSTEM}")
    if max(counts) >= given > min(counts):
        # It is one version's sample. The responses that the other shares are no random sample of that one.
        return [each if each.height >= given else each.clear() for each in labels]
    if sum(counts) < given:
        warn(f"{source.name}: {given - sum(counts):,} or more labels match no row, and were not used.")
    return labels


def _are_crossed(versions: Sequence[Version]) -> bool:
    """Whether the old version calls itself new, or the new one old, as where the user has swapped them."""
    old, new = versions
    return len(old.systems) < 2 and (NEW in _aliases(old) or OLD in _aliases(new))


def _rows_about(rows: pl.DataFrame, version: Version, versions: Sequence[Version]) -> pl.DataFrame:
    """Return the rows that may be about the version, with `system` as its own file has it."""
    if not schema.has_values(rows, "system"):
        return rows
    several = len(version.systems) > 1
    spelled = _SYSTEM.str.strip_chars().str.to_lowercase()
    if rows.select(spelled.str.contains(f"^({OLD}|{NEW})(/|$)").all()).item():
        own = rows.filter(spelled.str.contains(f"^{version.role}(/|$)"))
        system = _SYSTEM.str.extract("/(.*)")
        if several and own.select(system.is_not_null().all()).item():
            return own.with_columns(system)
        if version.systems:
            own = own.filter(system.is_null() | system.is_in(version.systems))
        return own.drop("system")
    if several:
        return rows.filter(_SYSTEM.is_in(version.systems))
    ours, theirs = _aliases(version), _aliases(next(v for v in versions if v is not version))
    names = ours - theirs if rows.select(spelled.is_in(list(ours ^ theirs)).any()).item() else ours
    return rows.filter(spelled.is_in(list(names))).drop("system")


def _aliases(version: Version) -> set[str]:
    """What a file of labels may call the version: its own system, or its file."""
    path = PurePath(version.name)
    names = (*version.systems, version.role, version.name, path.name, path.stem, path.parent / path.stem)
    return {str(name).lower() for name in names}


def _on_cases(source: Source, version: Version, options: ReadOptions) -> tuple[pl.DataFrame, list[str]]:
    """Return the labels that match a case of the version, and what there is to say of the others."""
    table = version.table
    if source.frame.is_empty():
        return table.labels.clear(), []
    bare = replace(
        table, verdicts=table.verdicts.clear(), labels=table.labels.clear(), probes=table.probes.clear()
    )
    if table.has(schema.SCORE_SCALE):
        # Labels may be on the scale from before the cut-off.
        bare = replace(bare, cases=bare.cases.with_columns(scale=pl.coalesce(schema.SCORE_SCALE, "scale")))
    data, problems = Source(version.name, raw.from_polars(version.name, bare.to_polars()).frame), list[str]()
    try:
        labels = as_labels(replace(source, warnings=[]), [data], problems)
        found = build_table([data, labels], ReadOptions(values=options.values, cutoff=options.cutoff))
    except InputError as error:
        if "matches a row of the data" not in str(error):
            raise
        return table.labels.clear(), [str(error)]
    if found.scales != table.scales:
        raise InputError(
            f"{source.name}: its labels are met or unmet, and {version.name} holds scores. "
            f"Say from which score a case is met with {option('cutoff')}."
        )
    return found.labels.select(*schema.LABELS), [*problems, *(w for w in found.warnings if source.name in w)]


def _same_responses(versions: Sequence[Version], labels: Sequence[pl.DataFrame]) -> bool:
    old, new = (
        v.table.cases["response"].gather(own["case"]) for v, own in zip(versions, labels, strict=True)
    )
    return not old.null_count() and old.sort().equals(new.sort())

"""From a file's own columns to a `Source`: the steps, in order."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from voirdire.formats import vocabulary
from voirdire.formats.columns import nested, tidying
from voirdire.formats.columns.layout import Layout, lengthen
from voirdire.formats.columns.mapping import Naming, flag
from voirdire.formats.containers.raw import NO_TABLE, Raw, check_cells
from voirdire.formats.vocabulary import plain
from voirdire.table import schema
from voirdire.text import listed

_SUBSTANCE = ("verdict", "label", "response", "response_a", "prompt", "criterion", "criterion_id", "system_a")


@dataclass
class Reading:
    """What holds for a file beyond its cells."""

    columns: Mapping[str, str]
    values: Mapping[str, str]
    as_labels: bool = False
    criteria: Mapping[str, str] = field(default_factory=dict)  # plain name -> as the rubric or data spells it
    overall: str | None = None
    standing: frozenset[str] = frozenset()


def interpret(raw: Raw, reading: Reading) -> set[str]:
    """Make `raw` long and give its columns the table's names. Returns the `--column` keys that it met."""
    # Gathering from a column in several chunks copies its text for every row that it gives.
    raw.frame = raw.frame.rechunk()
    check_cells(raw.name, raw.frame)
    _refuse_batch_files(raw)
    theirs, ours = raw.columns, _is_ours(raw)
    naming = Naming(raw, reading.columns, reading.values)
    tidying.trim(raw)
    naming.apply_stated()
    naming.apply_own_names()
    if not ours:
        nested.spread(naming)
        naming.apply_stated()
        naming.apply_own_names()
        nested.expand(naming)
        naming.apply_stated()
        _judge_as_verdict(naming)
    naming.apply_aliases()
    nested.split_chats(naming)
    _chosen_and_rejected(naming)
    if not ours:
        tidying.fill_merged(naming)
        tidying.fill_responses(naming)
        _crossed_id_as_rollout(naming)
        _set_row_id_aside(naming)
    layout = Layout(naming, reading.criteria, reading.overall, as_labels=reading.as_labels, ours=ours)
    lengthen(naming, layout.headings())
    nested.mark_ungraded(raw)
    if reading.as_labels:
        _keep_to_labels(naming, theirs)
    else:
        _refuse_other_tables(naming, theirs)
    _keep_turn(naming)
    tidying.finish(raw, reading.values, ours)
    tidying.numbered_sides(naming)
    for column in ("response_id", "trial"):
        if naming.is_auto(column) and not reading.as_labels:
            nested.number_repeats(raw, column)
            naming.found.add(column)
    naming.describe()
    return naming.met(reading.standing if ours else ())


def _is_ours(raw: Raw) -> bool:
    """Whether the columns are as voirdire writes them, so that nothing is left to guess."""
    own = [name for name in schema.COLUMNS if name in raw.columns]
    if not {"item", "scale"} <= set(own) or raw.columns[: len(own)] != own:
        return False
    has_gaps = raw.frame["item"].has_nulls() or raw.frame["scale"].has_nulls()
    return not has_gaps and ("judge" in own or "verdict" not in own)


def _refuse_batch_files(raw: Raw) -> None:
    names = set(raw.columns)
    if "custom_id" in names and names & {"body", "params"}:
        raise raw.error(
            "holds requests for a batch API, not cases or verdicts. Give the table they came from."
        )
    if "custom_id" in names and any(
        raw.frame[name].str.contains(r'^\{.*"(?:status_code|type)":').any()
        for name in names & {"response", "result"}
    ):
        raise raw.error(
            "holds the raw replies of a batch API, without the cases that they are about. "
            "Give the table that the requests came from, and see voirdire grade --help."
        )


def _judge_as_verdict(naming: Naming) -> None:
    """In a sheet with the columns judge and human, `judge` holds what the judge said."""
    if not naming.has("judge") or "judge" in naming.found or not naming.contents("judge").graded:
        return
    others = [
        name for name in naming.raw.columns if plain(name).split("_")[0] not in ("human", "label", "gold")
    ]
    if not any(map(vocabulary.names_a_value, others)) and not naming.refused("verdict"):
        naming.rename("judge", "verdict")


def _chosen_and_rejected(naming: Naming) -> None:
    """Preference data: the chosen response is a, and that is the label."""
    chosen, rejected = naming.find("chosen"), naming.find("rejected")
    if (
        chosen
        and rejected
        and not naming.has("response", "response_a")
        and not naming.contents(chosen).graded
    ):
        naming.rename(chosen, "response_a")
        naming.rename(rejected, "response_b")
        if not naming.has("label"):
            naming.raw.frame = naming.raw.frame.with_columns(label=pl.lit("a"))
            naming.raw.note(f'every label is a, the response in "{chosen}".')


def _crossed_id_as_rollout(naming: Naming) -> None:
    """An id that starts again under each prompt numbers the responses, and would mix up the tasks."""
    theirs, frame = naming.renamed.get("item", ""), naming.raw.frame
    is_guess = plain(theirs) in vocabulary.FALLBACKS["item"] and "item" not in naming.found
    if not is_guess or not naming.has("prompt") or naming.has("response_id") or frame["prompt"].has_nulls():
        return
    hashes = frame.select(pl.col("prompt", "item").hash())
    if hashes.n_unique() >= 2 * max(cells.n_unique() for cells in hashes):
        naming.rename("item", "response_id")


def _set_row_id_aside(naming: Naming) -> None:
    """An id that differs on every row while the prompts repeat would make one task count as many."""
    theirs, frame = naming.renamed.get("item", ""), naming.raw.frame
    if (
        plain(theirs) not in vocabulary.FALLBACKS["item"]
        or "item" in naming.found
        or not naming.has("prompt")
    ):
        return
    prompts, ids, rows = frame.select(pl.col("prompt", "item", schema.ROW).hash().n_unique()).row(0)
    if frame["prompt"].null_count() or not prompts < ids == rows:
        return
    naming.rename("item", naming.unused_name(theirs))
    naming.renamed.pop(theirs, None)
    if not naming.has("criterion", "criterion_id", "response_id", "judge", "annotator", "trial", "order"):
        told = [name for name in ("prompt", "system", *schema.RESPONSE_TEXTS) if naming.has(name)]
        if frame.select(pl.col(told).hash()).is_duplicated().any():
            naming.raw.frame = naming.raw.frame.with_columns(response_id=frame["item"])
    naming.raw.note(
        f'"{theirs}" differs on every row while prompts repeat, so each prompt is one item. '
        f"Otherwise: {flag('item', theirs)}."
    )


def _keep_turn(naming: Naming) -> None:
    """A turn or an epoch is worth slicing by, so it stays under its own name as well."""
    theirs = naming.renamed.get("response_id", "")
    if plain(theirs) in ("turn", "epoch") and not naming.has(theirs):
        naming.raw.frame = naming.raw.frame.with_columns(pl.col("response_id").alias(theirs))


def _keep_to_labels(naming: Naming, theirs: list[str]) -> None:
    raw = naming.raw
    if not naming.has("label"):
        raise raw.error(
            f"is given as labels, but none of its columns ({listed(theirs)}) holds any. "
            "Name the one that does with --column label=NAME."
        )
    if naming.has("judge") and not naming.has("annotator", "verdict"):
        naming.rename("judge", "annotator")
    raw.frame = raw.frame.drop("judge", "verdict", "rationale", "error", strict=False)


def _refuse_other_tables(naming: Naming, theirs: list[str]) -> None:
    raw = naming.raw
    if not naming.has(*_SUBSTANCE):
        if raw.is_grid and not re.search(r"\.(csv|tsv|xlsx)", raw.name, re.IGNORECASE):
            raise raw.error(NO_TABLE)
        raise raw.error(
            f"none of its columns ({listed(theirs)}) is a prompt, response, verdict or label. If the first "
            "row is no header, add one. Otherwise name them, as in --column verdict=NAME."
        )
    if not raw.frame.height:
        raise raw.error("has a header but no rows.")
    if naming.has("system") and not naming.has("item", "prompt", "response", "response_id", "label"):
        systems = raw.frame["system"].n_unique()
        if systems == raw.frame[schema.ROW].n_unique() > 1 and "system" not in naming.found:
            raise raw.error(
                "has one row for each system, like a leaderboard. An audit needs the verdicts behind it: "
                "a row for each response, with an item or a prompt column."
            )

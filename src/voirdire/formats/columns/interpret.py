"""The steps that give a file's columns their roles, in order."""

import re

import polars as pl

from voirdire.formats import vocabulary
from voirdire.formats.columns import doubts, nested, tidying
from voirdire.formats.columns.layout import Layout, unpivot
from voirdire.formats.columns.mapping import ColumnMapper, ReadContext, column_option
from voirdire.formats.containers.raw import NO_TABLE, RawTable, check_cells
from voirdire.formats.vocabulary import snake_case
from voirdire.spelling import in_shell
from voirdire.table import schema
from voirdire.table.questions import AmbiguousInputError
from voirdire.text import listed

_SUBSTANCE = ("verdict", "label", "response", "response_a", "prompt", "criterion", "criterion_id", "system_a")


def interpret(raw: RawTable, context: ReadContext) -> set[str]:
    """Make `raw` long and give its columns the table's names. Returns the `--column` keys that it met."""
    # Gathering from a column in several chunks copies its text for every row that it gives.
    raw.frame = raw.frame.rechunk()
    check_cells(raw.name, raw.frame)
    _refuse_batch_files(raw)
    mapper, is_canonical = ColumnMapper(raw, context), _is_canonical(raw)
    try:
        _assign_roles(mapper, context, is_canonical)
    finally:
        # `init` also shows how far a refused file got.
        named = {mapper.own_name(ours): ours for ours in raw.present(*schema.COLUMNS)}
        raw.roles = {theirs: ours for ours, theirs in mapper.renamed.items()} | named | raw.roles
    mapper.describe()
    return mapper.satisfied(mapper.from_config if is_canonical else ())


def _assign_roles(mapper: ColumnMapper, context: ReadContext, is_canonical: bool) -> None:
    raw, theirs = mapper.raw, mapper.raw.columns
    tidying.trim(raw)
    mapper.apply_stated()
    mapper.apply_own_names()
    if not is_canonical:
        nested.spread(mapper)
        mapper.apply_stated()
        mapper.apply_own_names()
        nested.expand(mapper)
        mapper.apply_stated()
        _judge_as_verdict(mapper)
    mapper.apply_aliases()
    nested.split_chats(mapper)
    _chosen_and_rejected(mapper)
    if not is_canonical:
        tidying.fill_merged(mapper)
        tidying.fill_responses(mapper)
        _check_guessed_item(mapper)
    unpivot(mapper, Layout(mapper, context, is_canonical).headings())
    nested.mark_ungraded(raw)
    if context.as_labels:
        _keep_to_labels(mapper, theirs)
    else:
        _refuse_other_tables(mapper, theirs)
        if not is_canonical:
            mapper.profiles.clear()
            doubts.question_pair_codes(mapper, context.options.scale)
            doubts.question_weights(mapper)
        mapper.name_system_after_file()
    _keep_turn(mapper)
    tidying.finish(raw, mapper.values, is_canonical)
    tidying.numbered_sides(mapper)
    for column in ("response_id", "trial"):
        if mapper.is_auto(column) and not context.as_labels:
            nested.number_repeats(raw, column)
            mapper.matched.add(column)


def _is_canonical(raw: RawTable) -> bool:
    """Whether the columns are as voirdire writes them, so that nothing is left to guess."""
    own = raw.present(*schema.COLUMNS)
    if not {"item", "scale"} <= set(own) or raw.columns[: len(own)] != own:
        return False
    has_gaps = raw.frame["item"].has_nulls() or raw.frame["scale"].has_nulls()
    return not has_gaps and ("judge" in own or "verdict" not in own)


def _refuse_batch_files(raw: RawTable) -> None:
    names = set(raw.columns)
    if "custom_id" in names and names & {"body", "params"}:
        raise raw.error(
            "holds requests for a batch API, not cases or verdicts. Give the table they came from."
        )
    if "custom_id" in names and any(
        raw.frame[name].str.contains(r'^\{.*"(?:status_code|type)":').any()
        for name in names & {"response", "result"}
    ):
        command_help = "voirdire grade --help" if in_shell() else "help(voirdire.grade)"
        raise raw.error(
            "holds the raw replies of a batch API, without the cases that they are about. "
            f"Give the table that the requests came from, and see {command_help}."
        )


def _judge_as_verdict(mapper: ColumnMapper) -> None:
    """In a sheet with the columns judge and human, `judge` holds what the judge said."""
    if not mapper.has("judge") or "judge" in mapper.matched or not mapper.profile("judge").graded:
        return
    of_people = ("human", "label", "gold")
    others = [name for name in mapper.raw.columns if snake_case(name).split("_")[0] not in of_people]
    if not any(map(vocabulary.names_a_value, others)) and not mapper.is_disabled("verdict"):
        mapper.rename("judge", "verdict")


def _chosen_and_rejected(mapper: ColumnMapper) -> None:
    """Preference data: the chosen response is a, and that is the label."""
    chosen, rejected = mapper.find("chosen"), mapper.find("rejected")
    if chosen and rejected and not mapper.has("response", "response_a") and not mapper.profile(chosen).graded:
        mapper.rename(chosen, "response_a")
        mapper.rename(rejected, "response_b")
        if not mapper.has("label"):
            mapper.raw.assign(label=pl.lit("a"))
            mapper.raw.note(f'every label is a, the response in "{chosen}".')


def _check_guessed_item(mapper: ColumnMapper) -> None:
    """Take back the guess that a column such as `id` is the item, where the prompts show otherwise."""
    theirs, frame = mapper.renamed.get("item", ""), mapper.raw.frame
    is_guess = snake_case(theirs) in vocabulary.FALLBACKS["item"] and "item" not in mapper.matched
    if not is_guess or not mapper.has("prompt") or frame["prompt"].has_nulls():
        return
    hashes = frame.select(pl.col("prompt", "item").hash())
    prompts, ids = (cells.n_unique() for cells in hashes)
    # An id that starts again under each prompt numbers the responses, and would mix up the tasks.
    if not mapper.has("response_id") and hashes.n_unique() >= 2 * max(prompts, ids):
        mapper.rename("item", "response_id")
        return
    # An id that differs on every row while the prompts repeat would make one task count as many.
    if not prompts < ids == frame[schema.ROW].n_unique():
        return
    mapper.rename("item", mapper.unused_name(theirs))
    mapper.renamed.pop(theirs, None)
    if not mapper.has("criterion", "criterion_id", "response_id", "judge", "annotator", "trial", "order"):
        told = mapper.raw.present("prompt", "system", *schema.RESPONSE_TEXTS)
        if frame.select(pl.col(told).hash()).is_duplicated().any():
            mapper.raw.assign(response_id=frame["item"])
    mapper.raw.note(
        f'"{theirs}" differs on every row while prompts repeat, so each prompt is one item. '
        f"Otherwise: {column_option('item', theirs)}."
    )


def _keep_turn(mapper: ColumnMapper) -> None:
    """A turn or an epoch is worth slicing by, so it stays under its own name as well."""
    theirs = mapper.renamed.get("response_id", "")
    if snake_case(theirs) in ("turn", "epoch") and not mapper.has(theirs):
        mapper.raw.assign(pl.col("response_id").alias(theirs))


def _keep_to_labels(mapper: ColumnMapper, theirs: list[str]) -> None:
    raw = mapper.raw
    if not mapper.has("label"):
        raise raw.error(
            f"is given as labels, but none of its columns ({listed(theirs)}) holds any. "
            f"Name the one that does with {column_option('label', 'NAME')}."
        )
    if mapper.has("judge") and not mapper.has("annotator", "verdict"):
        mapper.rename("judge", "annotator")
    raw.frame = raw.frame.drop("judge", "verdict", "rationale", "error", strict=False)


def _refuse_other_tables(mapper: ColumnMapper, theirs: list[str]) -> None:
    raw = mapper.raw
    if not mapper.has(*_SUBSTANCE):
        if raw.is_grid and not re.search(r"\.(csv|tsv|xlsx)", raw.name, re.IGNORECASE):
            raise raw.error(NO_TABLE)
        raise AmbiguousInputError(
            f"{raw.name}: none of its columns ({listed(theirs)}) is a prompt, response, verdict or label. "
            "If the first row is no header, add one. Otherwise name them, as in "
            f"{column_option('verdict', 'NAME')}.",
            raw.name,
        )
    if not raw.frame.height:
        raise raw.error("has a header but no rows.")
    if mapper.has("system") and not mapper.has("item", "prompt", "response", "response_id", "label"):
        systems = raw.frame["system"].n_unique()
        if systems == raw.frame[schema.ROW].n_unique() > 1 and "system" not in mapper.matched:
            raise raw.error(
                "has one row for each system, like a leaderboard. An audit needs the verdicts behind it: "
                "a row for each response, with an item or a prompt column."
            )

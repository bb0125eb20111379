"""Pair the items and criteria of two versions, and join them into one table whose systems are old and new."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from voirdire.errors import InputError
from voirdire.spelling import command_name, option
from voirdire.table import schema
from voirdire.table.cutoffs import refitted
from voirdire.table.scale import PAIR, Scale
from voirdire.table.table import Table
from voirdire.text import counted, listed, quoted

OLD, NEW = "old", "new"
# The column of the joined cases that keeps the files' own system, where they hold several.
OWN_SYSTEM = "system_original"
# What the cases that are set against each other have in common, beside their item.
SLOT = (OWN_SYSTEM, "criterion_id")
# Where more of the texts than this stand under another id, the ids only number the rows.
_MOST_MOVED = 0.05

Say = Callable[[str], None]


@dataclass(frozen=True)
class Version:
    """One side of the comparison: its `role`, old or new, the `name` that messages use, and its rows."""

    role: str
    name: str
    table: Table

    @property
    def systems(self) -> list[str]:
        return self.table.cases["system"].drop_nulls().unique(maintain_order=True).to_list()


@dataclass(frozen=True)
class Joined:
    """The cases that both versions have, as one `table`.

    `own_keys` gives each case the key that it has in its own file, with the version in front of its system.
    Labels that carry these keys find their rows however the files were paired.
    """

    table: Table
    own_keys: pl.DataFrame

    def under_own_keys(self) -> Table:
        return replace(self.table, cases=self.table.cases.with_columns(self.own_keys))


def join_versions(old: Version, new: Version, warn: Say, note: Say) -> Joined:
    """Return the cases that both versions have. Whatever is left out or guessed goes to `warn`."""
    several = max(len(old.systems), len(new.systems)) > 1
    before, after = (_own_cases(version, several, warn) for version in (old, new))
    after = _with_old_items(before, after, warn, note)
    after = _with_old_criteria(before, after, warn)
    before, after = _shared(old, new, before, after, warn)
    cases = pl.concat([before, after], how="diagonal_relaxed")
    cases = _on_one_scale(_with_new_weights(cases, warn), old, new, warn)
    cases = cases.rename({"case": "_case"}).with_row_index("case")

    def renumbered(part: str) -> pl.DataFrame:
        frames: list[pl.DataFrame] = [
            getattr(version.table, part)
            .rename({"case": "_case"})
            .join(
                cases.filter(system=version.role).select("_case", "case"), on="_case", maintain_order="left"
            )
            for version in (old, new)
        ]
        return pl.concat(frames, how="diagonal_relaxed").select("case", pl.exclude("case", "_case"))

    own_keys = cases.select(pl.col(f"_{key}").alias(key) for key in _REKEYED)
    table = Table(
        cases=schema.conform(cases.drop("_case", *(f"_{key}" for key in _REKEYED)), schema.CASES),
        verdicts=renumbered("verdicts"),
        labels=renumbered("labels"),
        withheld=tuple(c for c in {*old.table.withheld, *new.table.withheld} if c in cases.columns),
        inputs=tuple({info.name + info.sha256: info for v in (old, new) for info in v.table.inputs}.values()),
        graders=new.table.graders,
    )
    # Cut-offs that were fitted to each version apart would pass for a difference between them.
    return Joined(replace(table, verdicts=refitted(table, table.verdicts)), own_keys)


_REKEYED = ("item", "system", "response_id", "criterion_id")


def _own_cases(version: Version, several: bool, warn: Say) -> pl.DataFrame:
    """Return the version's cases with its role as their system, and their own keys in hidden columns."""
    cases = version.table.cases.filter(pl.col("scale") != str(PAIR))
    if cases.is_empty():
        raise InputError(
            f"{version.name}: it holds pairs, which already set one response against another. Give two files "
            f"of single responses, or rank the pairs' systems with {command_name('audit')}."
        )
    if pairs := version.table.cases.height - cases.height:
        warn(f"Left out: {counted(pairs, 'case')} of {version.name} that are pairs.")
    role, system = pl.lit(version.role), pl.col("system") if several else pl.lit(None, pl.String)
    return cases.with_columns(
        system.alias(OWN_SYSTEM),
        _item="item",
        _system=pl.concat_str(role, system, separator="/", ignore_nulls=True),
        _response_id="response_id",
        _criterion_id="criterion_id",
        system=role,
        response_id=pl.concat_str(system, "response_id", separator="/", ignore_nulls=True).replace("", None),
    )


def _matched(old: pl.DataFrame, new: pl.DataFrame, within: Sequence[str] = ()) -> pl.DataFrame:
    """Pair the rows of two frames of distinct `id`s with their `text`: `id` is new's, and `old_id` old's.

    Equal texts count before equal ids, since an id may only number the rows. `by` says what was equal.
    """
    old = old.with_columns(old_id="id")
    found: list[pl.DataFrame] = []
    for by, on in (("both", ["id", "text"]), ("text", ["text", "turn"]), ("id", ["id"])):
        if by == "id" and found[1].height > _MOST_MOVED * (found[0].height + found[1].height):
            break
        left, right = (
            (side.drop_nulls("text") if by == "text" else side).with_columns(
                turn=pl.int_range(pl.len()).over(*within, "text")
            )
            for side in (new, old)
        )
        pairs = left.join(right, on=[*within, *on], nulls_equal=True, maintain_order="left")
        reworded = (pl.col("text") != pl.col("text_right")).fill_null(False) if by == "id" else False
        found.append(pairs.select(*within, "id", "old_id", by=pl.lit(by), reworded=reworded))
        new = new.join(pairs, on=[*within, "id"], how="anti", nulls_equal=True, maintain_order="left")
        old = old.join(pairs, on=[*within, "old_id"], how="anti", nulls_equal=True, maintain_order="left")
    return pl.concat(found)


def _rekeyed(cases: pl.DataFrame, key: str, pairs: pl.DataFrame, within: Sequence[str] = ()) -> pl.DataFrame:
    """Give the new version's cases the old one's ids. An id with no partner is kept from meeting another."""
    found = schema.looked_up(cases.select(*within, id=key), pairs, *within, "id")
    alone = "\0" + pl.col("id").fill_null("")
    ids = found.select(pl.when(pl.col("by").is_null()).then(alone).otherwise("old_id").alias(key))
    return cases.with_columns(ids)


def _with_old_items(old: pl.DataFrame, new: pl.DataFrame, warn: Say, note: Say) -> pl.DataFrame:
    first_prompt = pl.col("prompt").str.replace_all(r"\s+", " ").str.strip_chars().min()
    before, after = (
        cases.select("prompt", id="item")
        .unique(maintain_order=True)
        .group_by("id", maintain_order=True)
        .agg(text=first_prompt)
        for cases in (old, new)
    )
    pairs = _matched(before, after)
    if moved := pairs.filter(by="text").height:
        warn(
            f"{counted(moved, 'item')} have another id or row number in each file, and were paired by their "
            "prompt."
        )
    if reworded := pairs["reworded"].sum():
        warn(
            f"{reworded:,} of {pairs.height:,} items have another prompt in each file, and were paired by "
            "their id or row number. That is right if only the prompt's wording changed."
        )
    numbered = before["id"].to_list() == [str(number + 1) for number in range(before.height)]
    if numbered and not (before["text"].count() and after["text"].count()):
        note("Items were paired by their number, and there are no prompts to check that by.")
    return _rekeyed(new, "item", pairs)


def _with_old_criteria(old: pl.DataFrame, new: pl.DataFrame, warn: Say) -> pl.DataFrame:
    before, after = (
        cases.select("item", id="criterion_id", text="criterion").unique(
            ["item", "id"], keep="first", maintain_order=True
        )
        for cases in (old, new)
    )
    pairs = _matched(before, after, ["item"])
    if (reworded := pairs.filter("reworded")["id"].unique(maintain_order=True)).len():
        warn(
            f"The criteria {listed(reworded, 3)} are worded differently in the two files. A difference on "
            "them may come from the wording."
        )
    return _rekeyed(new, "criterion_id", pairs, ["item"])


def _shared(
    old: Version, new: Version, before: pl.DataFrame, after: pl.DataFrame, warn: Say
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Keep the systems, then the items, then the criteria that both versions have."""
    ways_out = {
        "system": "A file with several systems is compared system by system. Keep one in each file, or pool "
        f"them with {option('columns', {'system': 'none'})}.",
        "item": "Give both the same ids or prompts, or name the ids with "
        f"{option('columns', {'item': 'NAME'})}.",
        "criterion": f"Grade both on the same criteria, as with {option('rubric')} and {option('judge')}.",
    }
    levels = {
        "system": ([OWN_SYSTEM], pl.col(OWN_SYSTEM)),
        "item": ([OWN_SYSTEM, "item"], pl.col("_item")),
        "criterion": (["item", *SLOT], pl.coalesce("criterion", "_criterion_id")),
    }
    for noun, (key, name) in levels.items():
        kept, lost = [], []
        for own, other in ((before, after), (after, before)):
            keys = other.select(key)
            kept.append(own.join(keys, on=key, how="semi", nulls_equal=True, maintain_order="left"))
            alone = own.join(keys, on=key, how="anti", nulls_equal=True, maintain_order="left")
            lost.append(alone.select(name.fill_null("(none)").unique(maintain_order=True)).to_series())
        if kept[0].is_empty():
            raise InputError(
                f"{old.name} and {new.name} have no {noun} in common: one has {listed(lost[0], 3)}, and the "
                f"other {listed(lost[1], 3)}. {ways_out[noun]}"
            )
        for version, names, own, rest in zip((old, new), lost, (before, after), kept, strict=True):
            if names.len():
                what = counted(names.len(), noun, "criteria" if noun == "criterion" else "")
                warn(
                    f"Left out, as only {version.name} has them: {what} ({listed(names, 3)}), with "
                    f"{own.height - rest.height:,} of its {own.height:,} cases."
                )
        before, after = kept
    return before, after


def _with_new_weights(cases: pl.DataFrame, warn: Say) -> pl.DataFrame:
    """A change of weights is no change in the system, so both versions are scored by the same ones."""
    weight = pl.col("weight")
    differs = (weight.first() != weight.last()).over("item", *SLOT)
    if count := cases.filter(differs, system=NEW).height:
        warn(f"The weights of {counted(count, 'case')} differ between the files. Both are scored by the new.")
    return cases.with_columns(pl.when(differs).then(weight.last().over("item", *SLOT)).otherwise(weight))


def _on_one_scale(cases: pl.DataFrame, old: Version, new: Version, warn: Say) -> pl.DataFrame:
    """Each file's scale was inferred from its own values, so a weaker version may have got a shorter one."""
    scale = pl.col("scale")
    cases = cases.with_columns(_old=scale.first().over("item", *SLOT), _new=scale.last().over("item", *SLOT))
    differing = cases.filter(pl.col("_old") != pl.col("_new")).select("_old", "_new")
    for before, after in differing.unique(maintain_order=True).iter_rows():
        both = (pl.col("_old") == before) & (pl.col("_new") == after)
        values = pl.concat(
            frame.filter(pl.col("case").is_in(cases.filter(both, system=v.role)["case"].implode()))[column]
            for v in (old, new)
            for frame, column in ((v.table.verdicts, "verdict"), (v.table.labels, "label"))
        )
        scales = sorted(map(Scale.parse, (before, after)), key=lambda s: (s.high - s.low, s.kind != "binary"))
        fitting = [s for s in scales if values.is_between(s.low, s.high).all()]
        has = f"{old.name} is on the scale {quoted(before)} and {new.name} on {quoted(after)}"
        if not fitting or not (_scale_was_inferred(old.table) or _scale_was_inferred(new.table)):
            raise InputError(
                f"{has}, so their scores cannot be compared. If they share a scale, name it with "
                f"{option('scale')} or in a scale column. If not, grade both on one."
            )
        warn(
            f"By their values, {has}. Both were read as {fitting[-1]}, which {option('scale')} overrides. If "
            "they were graded on different scales, the difference means nothing."
        )
        cases = cases.with_columns(scale=pl.when(both).then(pl.lit(str(fitting[-1]))).otherwise(scale))
    return cases.drop("_old", "_new")


def _scale_was_inferred(table: Table) -> bool:
    return any(note.startswith("Scale:") and "(inferred" in note for note in table.notes)

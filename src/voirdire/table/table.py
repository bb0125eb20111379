"""The table in memory: cases, and the verdicts, labels and probe rows that point at them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from voirdire.findings import InputInfo
from voirdire.table import confidence, schema, writing
from voirdire.table.cells import map_distinct
from voirdire.table.indexing import are_distinct, gathered, is_ascending, run_starts, with_matching
from voirdire.table.packing import TextStore
from voirdire.table.scale import Scale, map_by_scale
from voirdire.table.scoring import score_table
from voirdire.table.steps import as_steps, step_column
from voirdire.table.text import response_hash
from voirdire.table.traits import traits_text

_OF_CASES_AND_LABELS = ("extras", "scales", "clusters", "item_count", "consensus")


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """Responses and criteria, with any verdicts and labels on them. Get one from `voirdire.load`.

    `to_polars()` gives its rows, `scores()` gives each response's score, and `save(path)` writes it. Every
    function that takes data takes a table.

    The four frames are internal. Each has all the columns of its schema in `schema`, null where the data had
    none, and then any passed-through columns. `case` is the row number in `cases`. Values are floats, as
    `scale` describes. A null verdict always has an `error`; a label is never null.

    Attributes:
        notes: How the input was read.
        warnings: What in the input was odd or left out.
        inputs: The name, format and hash of each input.
    """

    cases: pl.DataFrame
    verdicts: pl.DataFrame = field(default_factory=schema.VERDICTS.to_frame)
    labels: pl.DataFrame = field(default_factory=schema.LABELS.to_frame)
    probes: pl.DataFrame = field(default_factory=schema.PROBES.to_frame)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # Passed-through columns from files of labels. They may give a label away, so no judge sees them.
    withheld: tuple[str, ...] = ()
    inputs: tuple[InputInfo, ...] = ()
    graders: tuple[dict[str, Any], ...] = ()
    # Items that are kept for testing a changed judge. They are measured, and `shown` leaves them out.
    held_out: tuple[str, ...] = ()
    # In `probes`, a long text may be a reference into this store. Read one through `texts.unpack`.
    texts: TextStore = field(default_factory=TextStore)
    # Labels on the rows that a judge left. They are no random sample, so they are saved and measure nothing.
    decisions: pl.DataFrame = field(default_factory=schema.LABELS.to_frame)

    def to_polars(self) -> pl.DataFrame:
        """The long table as `voirdire convert` writes it, with values spelled out."""
        return self.texts.unpacked(self.packed_rows())

    def packed_rows(self) -> pl.DataFrame:
        """Internal: the long table, with references into `texts` for the probes' long texts."""
        return _to_long(self)

    def save(self, path: str | PathLike[str]) -> list[Path]:
        """Write the table as `voirdire convert` does, and return the files written, the table first.

        Where the table came from a log that holds its graders' prompts, a judge file for each goes beside it.

        Args:
            path: A name that ends in .csv, .tsv, .jsonl, .json, .parquet or .xlsx. A file of that name is
                replaced, unless the table was read from it.

        Example:
            >>> load("results.json").save("verdicts.csv")
        """
        path = Path(path)
        writing.check_writable(path, [source.name for source in self.inputs])
        writing.write_table(self, path)
        return [path, *writing.write_graders(self, path.parent)]

    def scores(self) -> pl.DataFrame:
        """Return each response's score from each judge, by the rule that the ranking uses.

        A score is the weight met over the positive weight, with numbers rescaled to 0..1 and trials
        averaged. Null verdicts are left out, and the score is null if no positive weight remains. Where
        all criteria are penalties, scores run from -1 to 0. `overall` counts only where the judge graded
        nothing else on that scale. Scales are never pooled, so a response that was graded on two has a row
        for each.

        The columns are `item`, `system`, `response_id`, `judge`, `scale`, `score`, and `verdicts` and
        `nulls`, which count the usable and the null verdicts behind the score.

        A pair gives a row for each side, whose score is its share of the win. That adds the columns `side`,
        `opponent` and `games`, the row's weight in a win rate.

        Example:
            >>> load("grades.csv").scores().group_by("system", "judge").agg(pl.col("score").mean())
        """
        columns = (*schema.CASE_KEY, "criterion", "weight", "scale")
        return score_table(self.attach(self._asked.select(*schema.VERDICTS), *columns))

    def __len__(self) -> int:
        return self.packed_rows().height

    def __repr__(self) -> str:
        return (
            f"<voirdire.Table: {self.item_count:,} items, {self.cases.height:,} cases, "
            f"{self.verdicts.height:,} verdicts, {self.labels.height:,} labels>"
        )

    def has(self, column: str) -> bool:
        """Whether any case has a value in that column."""
        return schema.has_values(self.cases, column)

    @cached_property
    def extras(self) -> list[str]:
        """The passed-through columns of the cases."""
        return [
            column for column in self.cases.columns if column not in (*schema.CASES, *schema.SCORE_COLUMNS)
        ]

    @cached_property
    def judges(self) -> list[str]:
        return self.verdicts["judge"].unique(maintain_order=True).to_list()

    @cached_property
    def scales(self) -> list[Scale]:
        return [Scale.parse(name) for name in self.cases["scale"].unique(maintain_order=True)]

    @cached_property
    def clusters(self) -> pl.Series:
        """For each case, its item as an integer: the unit of resampling."""
        is_start = run_starts(self.cases.select("item"))
        ranks = self.cases["item"].filter(is_start).rank("dense") - 1
        return ranks.gather(is_start.cum_sum() - 1).cast(pl.UInt32).alias("cluster")

    @cached_property
    def item_count(self) -> int:
        return self.clusters.n_unique()

    def attach(self, rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
        """Return `rows`, which have a `case` column, with those columns of their cases, or `cluster`."""
        found = [self.clusters if column == "cluster" else self.cases[column] for column in columns]
        return rows.with_columns(gathered(found, rows["case"]))

    def on_scale(self, rows: pl.DataFrame, scale: Scale) -> pl.DataFrame:
        """Return those of `rows`, which have a `case` column, whose case is on that scale."""
        wanted = self.cases["scale"] == str(scale)
        return rows if wanted.all(ignore_nulls=False) else rows.filter(wanted.gather(rows["case"]))

    def shown(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return those of `rows`, which have a `case` column, that are not of a held-out item."""
        if not self.held_out or rows.is_empty():
            return rows
        return rows.filter(~self.cases["item"].gather(rows["case"]).is_in(self.held_out))

    def judges_and_scales(self) -> Iterator[tuple[str, Scale]]:
        """Each judge with each scale on which it has rows: what a check gives one finding for."""
        return iter(self._judges_and_scales)

    @cached_property
    def _judges_and_scales(self) -> list[tuple[str, Scale]]:
        present = self.attach(self.verdicts.select("case", "judge"), "scale").select("judge", "scale")
        return [(judge, Scale.parse(scale)) for judge, scale in present.unique(maintain_order=True).rows()]

    @cached_property
    def consensus(self) -> pl.DataFrame:
        """One row per labelled case: `label`, `annotators` and `label_probability`.

        Numbers give their mean. Otherwise the plurality wins: the most common answer, even if half or fewer
        gave it (for pairs: a, b or tie, at its mean strength). `label` is null where two answers share the
        lead. A panel of judges is stricter, and needs a majority: more than half.
        """
        if is_ascending(self.labels["case"]):
            one = pl.repeat(1, self.labels.height, dtype=pl.UInt32)
            return self.labels.select(
                "case", pl.col("label") + 0.0, annotators=one, label_probability="label_probability"
            )
        labels = self.attach(self.labels.select(*schema.LABELS), "scale")
        side = pl.when(pl.col("scale").is_in(["binary", "pair"])).then(pl.col("label").sign()).otherwise(0)
        votes = labels.group_by("case", side.alias("side") + 0.0).agg(
            pl.col("label").mean(), pl.col("label_probability").mean(), votes=pl.len()
        )
        leads = pl.col("votes") == pl.col("votes").max().over("case")
        return (
            votes.with_columns(leads=leads)
            .group_by("case")
            .agg(
                label=pl.when(pl.col("leads").sum() == 1).then(pl.col("label").filter("leads").first()),
                annotators=pl.col("votes").sum(),
                label_probability=pl.col("label_probability").mean(),
            )
            .sort("case")
        )

    @cached_property
    def has_rival_label(self) -> pl.Series:
        """For each label, whether its case has another."""
        cases = self.labels["case"]
        return pl.repeat(False, cases.len(), eager=True) if is_ascending(cases) else cases.is_duplicated()

    @property
    def _asked(self) -> pl.DataFrame:
        return self.verdicts.filter(schema.was_asked())

    @cached_property
    def _means(self) -> pl.DataFrame:
        asked, numbers = self._asked, _numbers_of(self.verdicts)
        if are_distinct(asked, ["case"]):
            # A mean is never -0.
            verdict, abstained = pl.col("verdict") + 0.0, schema.is_abstention().alias("abstained")
            rows = asked.select("judge", "case", "order", verdict, "rationale", abstained, *numbers)
            return rows if is_ascending(rows["case"]) else rows.sort("case")
        return (
            asked.group_by("judge", "case", "order")
            .agg(
                pl.col("verdict").mean(),
                pl.col("rationale").drop_nulls().first(),
                schema.is_abstention().all().alias("abstained"),
                *(pl.col(column).mean() for column in numbers),
            )
            .sort("case", "order")
        )

    def graded(self, judge: str, scale: Scale | None = None) -> pl.DataFrame:
        """What the judge was asked: one row per case and order, with the case's columns and `cluster`.

        `verdict` is the mean of the usable trials, so a binary one may be a fraction, and null where none
        was usable. `abstained` says that the judge left it to a person each time. `label`, `annotators`
        and `label_probability` come from `consensus`. Where any verdict has a
        `schema.CONFIDENCE` or a `schema.SCORE`, those are the trials' means.
        """
        rows = self._means.filter(pl.col("judge") == judge)
        rows = with_matching(rows if scale is None else self.on_scale(rows, scale), self.consensus, "case")
        return self.attach(rows, "cluster", *(c for c in self.cases.columns if c not in rows.columns))

    def with_verdicts(self, rows: pl.DataFrame) -> "Table":
        """This table with more verdicts. A new row replaces an old one of the same key."""
        return self._with(verdicts=_merged(self.verdicts, schema.conform(rows, schema.VERDICTS), ()))

    def with_probes(self, rows: pl.DataFrame) -> "Table":
        """This table with more probe rows. A new row replaces an old one of the same key."""
        rows = schema.conform(rows, schema.PROBES)
        return self._with(probes=_merged(self.probes, rows, ("probe", "variant")))

    def with_only_verdicts(self, rows: pl.DataFrame) -> "Table":
        """This table with those verdicts in place of its own."""
        return self._with(verdicts=rows)

    def _with(self, **frames: Any) -> "Table":
        """Replace the verdicts or the probe rows, and keep what was worked out from cases and labels."""
        table = replace(self, **frames)
        vars(table).update({name: vars(self)[name] for name in _OF_CASES_AND_LABELS if name in vars(self)})
        return table

    def only_items(self, items: Sequence[str]) -> "Table":
        """The part of this table that is about those items."""
        return self.only_cases(self.cases["item"].is_in(list(items)))

    def only_cases(self, wanted: pl.Series) -> "Table":
        """The part of this table that is about the cases where `wanted` is true, numbered anew."""
        numbers = wanted.cum_sum() - wanted.cast(pl.UInt32)

        def renumbered(frame: pl.DataFrame) -> pl.DataFrame:
            kept = frame.filter(wanted.gather(frame["case"]))
            return kept.with_columns(case=numbers.gather(kept["case"]))

        return replace(
            self,
            cases=renumbered(self.cases),
            verdicts=renumbered(self.verdicts),
            labels=renumbered(self.labels),
            decisions=renumbered(self.decisions),
            probes=renumbered(self.probes),
        )

    def without_text(self) -> "Table":
        """This table without prompts, responses and whatever may quote them."""
        quoting = {*schema.ALTERABLE, *schema.COUNTERFACTUALS, "rationale"} - {"criterion"}

        def stripped(frame: pl.DataFrame, known: pl.Schema) -> pl.DataFrame:
            kept = (*known, *schema.present(frame, schema.TRAITS, *schema.OF_ONE_VERDICT))
            kept += tuple(schema.present(frame, *schema.SCORE_COLUMNS))
            kept += (schema.CONFIDENCE,) * ("verdict" in known and confidence.has_confidence(frame))
            if (step := step_column(frame)) and as_steps(frame[step]) is not None:
                kept += (step,)
            frame = frame.select(column for column in kept if column not in quoting)
            if schema.TRAITS in kept:
                # Cells that name no traits are the user's own text.
                frame = frame.with_columns(map_distinct(frame[schema.TRAITS], traits_text))
            if "error" in known:
                frame = frame.with_columns(error=schema.null_reason())
            return schema.conform(frame, known)

        return replace(
            self,
            cases=stripped(self.cases, schema.CASES),
            verdicts=stripped(self.verdicts, schema.VERDICTS),
            labels=stripped(self.labels, schema.LABELS),
            decisions=stripped(self.decisions, schema.LABELS),
            probes=stripped(self.probes, schema.PROBES),
        )


def _numbers_of(verdicts: pl.DataFrame) -> list[str]:
    """Return which of the confidence and the score these verdicts have."""
    columns = schema.present(verdicts, schema.CONFIDENCE, schema.SCORE)
    return [c for c in columns if verdicts[c].dtype == pl.Float64 and verdicts[c].count()]


def _merged(old: pl.DataFrame, new: pl.DataFrame, more_keys: tuple[str, ...]) -> pl.DataFrame:
    new = new.drop(
        c for c in schema.present(new, schema.CONFIDENCE, *schema.SCORE_COLUMNS) if not new[c].count()
    )
    if confidence.has_confidence(new) and old.schema.get(schema.CONFIDENCE) == pl.String:
        old = old.rename({schema.CONFIDENCE: confidence.PASSED})
    key = [*schema.VERDICT_KEY, *more_keys]
    kept = old.join(new.select(key), on=key, how="anti", nulls_equal=True, maintain_order="left")
    return pl.concat([kept, new], how="diagonal_relaxed")


def _to_long(table: Table) -> pl.DataFrame:
    """A row per verdict, which also holds its case's label where there is just one; then the other rows."""
    cases, verdicts, labels, probes = table.cases, table.verdicts, table.labels, table.probes
    cases, labels = confidence.set_apart(cases, verdicts), confidence.set_apart(labels, verdicts)
    if table.texts:
        # Side by side, the near copies of a response compress to little more than one.
        probes = probes.sort("case", maintain_order=True)
    single = labels.filter(~table.has_rival_label, pl.col("case").is_in(verdicts["case"].implode()))
    shared = set(verdicts.columns) & set(labels.columns) - {"case"}
    if shared:
        single = single.clear().drop(pl.selectors.by_name(shared))
    others = labels.filter(~pl.col("case").is_in(single["case"].implode()))
    if table.decisions.height:
        decided = table.decisions.with_columns(pl.lit(schema.LEFT).alias(schema.LABELLED_AS))
        others = pl.concat([others, decided], how="diagonal_relaxed")
    rows = pl.concat([with_matching(verdicts, single, "case"), others], how="diagonal_relaxed")
    bare = cases.select("case").filter(~pl.col("case").is_in(rows["case"].implode()))
    rows = pl.concat([rows, bare], how="diagonal")
    rows = rows if is_ascending(rows["case"]) else rows.sort("case", maintain_order=True)
    parts = [
        part.with_columns(gathered([column for column in cases if column.name not in part], part["case"]))
        for part in (rows, probes)
    ]
    long = pl.concat(parts, how="diagonal_relaxed")
    long = long.with_columns(map_by_scale(long, name, Scale.show, pl.String) for name in ("verdict", "label"))
    needless = {"case"} | (set() if probes.height else _defaults(cases, verdicts))
    order = [*schema.COLUMNS, *(c for c in long.columns if c not in schema.COLUMNS)]
    kept = {"verdict"} if verdicts.height else set()
    return long[[c for c in order if c not in needless and (c in kept or long[c].null_count() < long.height)]]


def _defaults(cases: pl.DataFrame, verdicts: pl.DataFrame) -> set[str]:
    """The columns that hold just what loading would fill in."""
    same = {
        "criterion_id": cases["criterion_id"].equals(cases["criterion"]),
        "response_id": cases["response_id"].equals(response_hash(cases)),
        "weight": (cases["weight"] == 1).all(),
        "trial": (verdicts["trial"] == 0).all(),
    }
    return {column for column, is_default in same.items() if is_default}

"""Figures, and a finding's metrics on slices, as columns and rows."""

from dataclasses import dataclass

from voirdire.checks.builders import decide
from voirdire.findings import Chart, Figure, Finding, Interval, Intervals, Listing, Matrix, Metric, Status
from voirdire.report import words
from voirdire.report.words import Cell
from voirdire.stats.estimate import Estimate


@dataclass(frozen=True)
class Column:
    """A column as a reader sees it. Numbers in one column share their decimals."""

    name: str
    cells: list[str]
    numeric: bool

    @classmethod
    def of(cls, name: str, cells: list[Cell]) -> "Column":
        # Rates that all happen to be 0 or 1 are still rates.
        rates = all(isinstance(cell, float) and abs(cell) <= 1 for cell in cells if cell is not None)
        places = words.decimals(cells) or 3 * rates
        numeric = not any(isinstance(cell, str) for cell in cells)
        # Among words, numbers are likely to be of different kinds, and a gap is no undefined value.
        shown = [words.number(c, places) if numeric else "" if c is None else words.number(c) for c in cells]
        return cls(name, shown, numeric)

    @property
    def short(self) -> bool:
        """Whether every cell is short enough to keep on one line."""
        return all(len(cell) <= 36 for cell in self.cells)


def detail_names(figure: Intervals) -> list[str]:
    return list(dict.fromkeys(name for row in figure.rows for name in row.details))


def data_of(figure: Figure) -> tuple[list[str], list[list[Cell]]]:
    """Every value behind a figure, unrounded, in rows as long as the header."""
    columns, rows = _data_of(figure)
    gap: list[Cell] = [None] * len(columns)
    return columns, [(row + gap)[: len(columns)] for row in rows]


def _data_of(figure: Figure) -> tuple[list[str], list[list[Cell]]]:
    match figure:
        case Listing():
            return figure.columns, figure.rows
        case Matrix():
            corner = " \\ ".join(filter(None, (figure.row_title, figure.column_title)))
            named = zip(figure.rows, figure.values, strict=False)
            return [corner, *figure.columns], [[name, *values] for name, values in named]
        case Intervals():
            details = detail_names(figure)
            return [figure.label_title, figure.axis, "low", "high", "group", *details], [
                [row.label, row.value, row.low, row.high, row.group, *map(row.details.get, details)]
                for row in figure.rows
            ]
        case Chart():
            return ["series", "label", figure.x_axis, figure.y_axis, "low", "high"], [
                [series.name, point.label, point.x, point.y, point.low, point.high]
                for series in figure.series
                for point in series.points
            ]


def columns_of(figure: Listing | Intervals, most_rows: int) -> list[Column]:
    """The top of a figure, ready to print. For intervals: label, value, interval, and then the details."""
    if isinstance(figure, Listing):
        top = figure.rows[:most_rows]
        return [
            Column.of(name, [row[index] if index < len(row) else None for row in top])
            for index, name in enumerate(figure.columns)
        ]
    rows = figure.rows[:most_rows]
    places = words.decimals(end for row in rows for end in (row.value, row.low, row.high))
    return [
        Column("", [row.label for row in rows], numeric=False),
        Column(figure.axis, [words.number(row.value, places) for row in rows], numeric=True),
        Column(
            "95% interval", [words.interval_text(row.low, row.high, places) for row in rows], numeric=True
        ),
        *(
            Column.of(words.spaced(name), [row.details.get(name) for row in rows])
            for name in detail_names(figure)
        ),
    ]


def brief_columns(figure: Listing | Intervals, most_rows: int, most_columns: int) -> list[Column]:
    """`columns_of` for plain text, where a group needs a column and an empty column is not worth its room."""
    columns = columns_of(figure, most_rows)
    if isinstance(figure, Intervals):
        groups = [
            row.group if row.group and row.group != row.label else "" for row in figure.rows[:most_rows]
        ]
        columns.insert(3, Column("", groups, numeric=False))
    return [column for column in columns if any(column.cells)][:most_columns]


_WORST = 8


def slice_of(finding: Finding, label: str) -> dict[str, str]:
    """The slice that a row of `worst_slices` stands for."""
    return next((m.where for m in finding.metrics if m.where and words.slice_name(m.where) == label), {})


def worst_slices(finding: Finding) -> Intervals | None:
    """The slices on which the deciding metric is worst.

    Those that fail with their whole interval come first, since a tiny slice is often worst by chance alone.
    """
    threshold, good = finding.threshold, finding.good
    # A metric `versus` another judge is a difference, to which the threshold does not apply.
    sliced = [
        metric
        for metric in finding.metrics
        if metric.name == finding.metric and metric.where and "versus" not in metric.where
        if metric.value is not None
    ]
    if threshold is None or good is None or len(sliced) < 2:
        return None

    def badness(metric: Metric) -> tuple[bool, float]:
        value = metric.value or 0
        fails = decide(Estimate(value, metric.low, metric.high), threshold, good) == Status.FAIL
        return fails, {"above": -value, "below": value, "within": abs(value)}[good]

    rows = [
        Interval(label=words.slice_name(m.where), value=m.value, low=m.low, high=m.high, details={"n": m.n})
        for m in sorted(sliced, key=badness, reverse=True)[:_WORST]
    ]
    return Intervals(
        title="Where it is weakest",
        caption=f"Showing the worst {len(rows)} of {len(sliced):,} slices." if len(sliced) > _WORST else "",
        axis=words.metric_name(finding.metric or "", finding.check),
        rows=rows,
    )


def slice_tables(finding: Finding) -> list[Listing]:
    """One table for each way of slicing: a row per slice and a column per metric."""
    by_keys: dict[tuple[str, ...], list[Metric]] = {}
    for metric in finding.metrics:
        if metric.where:
            by_keys.setdefault(tuple(sorted(metric.where)), []).append(metric)
    return [_pivoted(finding.check, keys, metrics) for keys, metrics in by_keys.items()]


def _pivoted(check: str, keys: tuple[str, ...], metrics: list[Metric]) -> Listing:
    names = list(dict.fromkeys(metric.name for metric in metrics))
    slices: dict[tuple[str, ...], dict[str, Metric]] = {}
    for metric in metrics:
        slices.setdefault(tuple(metric.where[key] for key in keys), {})[metric.name] = metric
    return Listing(
        title="Against others" if keys == ("versus",) else f"By {' and '.join(map(words.spaced, keys))}",
        columns=[*map(words.heading, keys), *(words.metric_name(name, check) for name in names), "n"],
        rows=[
            [
                *index,
                *(words.metric_text(row[n]) if n in row else "" for n in names),
                next(iter(row.values())).n,
            ]
            for index, row in slices.items()
        ],
    )

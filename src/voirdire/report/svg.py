"""A figure as an SVG file for a paper: fixed size, black on white, with text that stays text."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate
from typing import Any

from voirdire.findings import Chart, Intervals, Matrix
from voirdire.report import geometry, tabular, words
from voirdire.report.geometry import text_width
from voirdire.report.templating import environment

_MOST_ROWS = 500
_MOST_SIDE = 100
_MOST_POINTS = 5000
_MOST_SERIES = 24
_LONGEST_LABEL = 60
_MARGIN = 14
_ROW = 19
_PLOT_WIDTH = 300


def to_svg(figure: Intervals | Chart | Matrix, judge: str | None = None) -> str:
    match figure:
        case Intervals():
            layout = _intervals(figure)
        case Chart():
            layout = _chart(figure)
        case Matrix():
            layout = _matrix(figure)
    title = words.one_line(figure.title, 120)
    if judge is not None:
        title += f" · judge: {words.one_line(judge, 120)}"
    if layout["shown"] < layout["in_all"]:
        title += f" (showing {layout['shown']:,} of {layout['in_all']:,})"
    layout["width"] = round(max(layout["width"], text_width(title, 15) + _MARGIN) + _MARGIN)
    template = environment(1000).get_template("figure.svg.jinja")
    return template.render(layout, figure=figure, title=title, margin=_MARGIN, label=_label)


def _label(text: str) -> str:
    return words.one_line(text, _LONGEST_LABEL)


def _widest(texts: Iterable[str]) -> int:
    return round(max((text_width(_label(text)) for text in texts), default=0))


def _intervals(figure: Intervals) -> dict[str, Any]:
    rows = figure.rows[:_MOST_ROWS]
    labels, value, *rest = tabular.columns_of(figure, _MOST_ROWS)
    # The axis under the plot already names the value.
    columns = [replace(value, name=""), *(column for column in rest if any(column.cells))]
    bands = geometry.bands(rows)
    group_width = _widest(name for name, _ in bands)
    label_start = _MARGIN + (group_width + 12 if group_width else 0)
    start = label_start + _widest(labels.cells) + 18
    widths = [_widest([column.name, *column.cells]) + 16 for column in columns]
    edges = list(accumulate(widths, initial=start + _PLOT_WIDTH + 6))
    top, bottom = 56, 56 + _ROW * len(rows)
    return {
        "rows": list(zip(rows, bands, strict=True)),
        "columns": list(zip(columns, edges[1:], strict=True)),
        "axis": geometry.intervals_axis(figure, _MOST_ROWS).between(start, start + _PLOT_WIDTH),
        "label_start": label_start,
        "top": top,
        "bottom": bottom,
        "pitch": _ROW,
        "width": max(edges[-1], start + (_PLOT_WIDTH + _widest([figure.axis])) / 2),
        "height": bottom + 46,
        "shown": len(rows),
        "in_all": len(figure.rows),
    }


def _chart(figure: Chart) -> dict[str, Any]:
    plane = geometry.Plane.of(figure, _MOST_SERIES, _MOST_POINTS)
    left, top, across, down = _MARGIN + 28 + _widest(text for _, text in plane.y.ticks), 46, 420, 280
    legend = _widest(series.name for series in plane.series) + 50 if len(plane.series) > 1 else 16
    return {
        "plane": replace(plane, x=plane.x.between(0, across), y=plane.y.between(down, 0)),
        "left": left,
        "top": top,
        "across": across,
        "down": down,
        "width": left + across + legend,
        "height": top + max(down + 50, 18 * len(plane.series) + _MARGIN),
        "shown": plane.points_shown,
        "in_all": plane.points_in_all,
    }


def _matrix(figure: Matrix) -> dict[str, Any]:
    rows, columns = geometry.tiles(figure, _MOST_SIDE), figure.columns[:_MOST_SIDE]
    cell = max(44, _widest(tile.text for _, tiles in rows for tile in tiles) + 12)
    slanted = _widest(columns) > cell - 4
    reach = round(_widest(columns) * 0.72) if slanted else 0
    left = _MARGIN + (22 if figure.row_title else 0) + _widest(name for name, _ in rows) + 8
    top = 58 + (18 if figure.column_title else 0) + reach
    return {
        "rows": rows,
        "columns": columns,
        "cell": cell,
        "slanted": slanted,
        "left": left,
        "top": top,
        "width": left + max(cell * len(columns) + reach, _widest([figure.column_title])),
        "height": top + max(30 * len(rows), _widest([figure.row_title])) + _MARGIN,
        "shown": len(rows) * len(columns),
        "in_all": len(figure.rows) * len(figure.columns),
    }

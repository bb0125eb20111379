"""How checks, metrics, numbers and users' text are put in front of a reader."""

import re
from collections.abc import Iterable, Mapping

from voirdire.checks import registry
from voirdire.findings import Finding, JudgeInfo, Metric, Usage
from voirdire.text import clipped, counted

Cell = str | int | float | None

# Terminal controls, characters that XML forbids, and the overrides that make text read in another order.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
UNDEFINED = "n/a"
# Metrics whose names end so are no counts, even where they come out whole.
_SHARES = ("_rate", "accuracy", "change", "separability")


def printable(text: str) -> str:
    """`text` with a visible mark for each character that would act instead of showing."""
    return _UNSAFE.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str, most: int) -> str:
    return clipped(printable(text), most)


def spaced(name: str) -> str:
    return name.replace("_", " ")


def heading(name: str) -> str:
    return spaced(name[:1].upper() + name[1:])


def promise(check: str) -> str:
    return registry.get_check(check).promise or f"pass the check “{spaced(check)}”"


def metric_name(name: str, check: str = "") -> str:
    return registry.metric_name(name, check) or heading(name)


def slice_name(where: Mapping[str, str]) -> str:
    return ", ".join(f"{spaced(key)}: {value}" for key, value in where.items())


def decimals(cells: Iterable[Cell]) -> int:
    """How many decimals suit numbers that are read together."""
    sizes = [abs(cell) for cell in cells if isinstance(cell, int | float)]
    if all(size == int(size) for size in sizes):
        return 0
    steps = ((100, 1), (10, 2), (0.01, 3), (0.0001, 5))
    return next((places for floor, places in steps if max(sizes) >= floor), 7)


def number(cell: Cell, places: int | None = None) -> str:
    """A number as text. Text passes through, so that a table's cells can all be given."""
    if cell is None or isinstance(cell, str):
        return UNDEFINED if cell is None else cell
    if abs(cell) >= 1e15:
        return f"{cell:.3g}"
    return f"{cell:z,.{decimals([cell]) if places is None else places}f}"


def interval_text(low: float | None, high: float | None, places: int) -> str:
    return "" if low is None and high is None else f"{number(low, places)} to {number(high, places)}"


def decimals_for(metric: Metric, threshold: float | None = None) -> int:
    """Enough decimals that a bound just off the threshold is not rounded on to it."""
    ends = [end for end in (metric.low, metric.high) if end is not None]
    places = decimals([metric.value, *ends, threshold]) or 3 * metric.name.endswith(_SHARES)
    if threshold is not None:
        near = [abs(end) for end in ends if abs(end) != abs(threshold)]
        while places < 6 and any(round(end, places) == round(abs(threshold), places) for end in near):
            places += 1
    return places


def metric_text(metric: Metric, threshold: float | None = None) -> str:
    """As in `0.892 (0.868 to 0.914)`."""
    places = decimals_for(metric, threshold)
    interval = interval_text(metric.low, metric.high, places)
    return number(metric.value, places) + (f" ({interval})" if interval else "")


def requirement(finding: Finding) -> str:
    """As in `at least 0.80`; empty where the finding has no threshold."""
    if finding.threshold is None:
        return ""
    sides = {"above": "at least ", "below": "at most ", "within": "within ±", None: "threshold "}
    two_places = f"{finding.threshold:.2f}"
    shown = two_places if float(two_places) == finding.threshold else f"{finding.threshold:g}"
    return sides[finding.good] + shown


def more_items_text(finding: Finding) -> str:
    """How many more items it would take, unless the finding's own words already say so."""
    more = finding.more_items
    if more is None or finding.more_items_in_advice:
        return ""
    return f"About {counted(more, 'more item')} would settle it."


def caveat(judge: JudgeInfo) -> str:
    """What a reader must know about a judge before believing that a finding is about theirs."""
    if judge.kind == "simulated":
        return "simulated, not a real model"
    return "graded with voirdire's prompt, not yours" if judge.own_prompt is False else ""


def usage_text(usage: Usage) -> str:
    """The calls, tokens and cost of a run; empty where it asked no judge."""
    if not (usage.calls or usage.stored):
        return ""
    parts = [counted(usage.calls, "call")]
    if usage.stored:
        parts.append(f"{usage.stored:,} more answered from the store")
    if usage.input_tokens or usage.output_tokens:
        cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
        parts.append(f"{usage.input_tokens:,} tokens in{cached} and {usage.output_tokens:,} out")
        if usage.cost is None:
            parts.append("price not known")
    if usage.cost:
        parts.append(f"${usage.cost:,.2f}" if usage.cost >= 0.01 else "under $0.01")
    return ", ".join(parts)

"""The one rubric type: flat or a tree, with signed weights and categories, shared or per item."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from voirdire.errors import InputError

PATH_JOINT = " > "


@dataclass(frozen=True)
class Criterion:
    """One line of a rubric. With `children` it is a group, and `Rubric.of` flattens it to its leaves."""

    text: str
    id: str = ""
    weight: float = 1.0
    category: str | None = None
    scale: str | None = None
    item: str | None = None  # None: it applies to every item
    quote: str | None = None  # the passage of the source that calls for it
    verdict: str | None = None  # in a graded rubric, as spelled
    label: str | None = None
    rationale: str | None = None
    error: str | None = None
    children: tuple["Criterion", ...] = ()
    path: tuple[str, ...] = ()  # the texts of the groups above it
    stated_weight: float | None = None  # in a tree, the weight as written, before it was normalised
    location: str = ""  # where its file has it, such as "line 4"
    traits: str | None = None  # what it is about, as in "length, form"
    replaces: str | None = None  # an earlier wording, which the data and its labels may still have

    @property
    def importance(self) -> float:
        """The weight that its author wrote."""
        return self.weight if self.stated_weight is None else self.stated_weight


@dataclass(frozen=True)
class Rubric:
    """A list of weighted criteria, shared by all items or written for each.

    Every function that takes a rubric takes one of these, as well as a path or a list of strings or dicts.
    `len(rubric)` counts the criteria, and `to_frame()` gives a row for each. A rubric that was written as a
    tree holds its leaves, each with its share of the whole weight.

    Attributes:
        criteria: The criteria, each with a `text`, `id`, `weight`, `category`, `scale`, `traits` and `item`.
            A negative weight is a penalty, and `item` is None where the criterion applies to every item.
        name: What messages call the rubric, usually its path.
        prompts: Each item's task, where known.
        notes: How the rubric was read.
    """

    criteria: tuple[Criterion, ...]
    name: str = "rubric"
    prompts: Mapping[str | None, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        lines: Sequence[Criterion],
        name: str = "rubric",
        prompts: Mapping[str | None, str] | None = None,
        notes: Sequence[str] = (),
    ) -> "Rubric":
        """Check `lines` and flatten any tree: a leaf gets the product of the normalised weights above it."""
        leaves: list[Criterion] = []
        for item, own in _by_item(lines).items():
            for line in _every(own):
                where = _where(line, name)
                if not line.text.strip() and not line.children:
                    raise InputError(f"{where}: the criterion has no text. Write it, or remove the entry.")
                if not math.isfinite(line.weight):
                    raise InputError(f"{where}: the weight is {line.weight}. Give a finite number.")
            if not any(line.weight for line in own):
                whose = "" if item is None else f' of item "{item}"'
                raise InputError(f"{name}: every weight{whose} is 0, so nothing can be scored. Raise one.")
            leaves += _leaves(own, name) if any(line.children for line in own) else own
        return cls(tuple(_with_ids(leaves, name)), name, dict(prompts or {}), tuple(notes))

    def __post_init__(self) -> None:
        if not self.criteria:
            raise InputError(f"{self.name}: holds no criteria. List at least one.")

    def __len__(self) -> int:
        return len(self.criteria)

    @cached_property
    def _own(self) -> dict[str | None, list[Criterion]]:
        return _by_item(self.criteria)

    @property
    def items(self) -> list[str]:
        """The items that have criteria of their own; empty for a shared rubric."""
        return [item for item in self._own if item is not None]

    @property
    def is_graded(self) -> bool:
        return any(leaf.verdict or leaf.label or leaf.error for leaf in self.criteria)

    def for_item(self, item: str | None) -> list[Criterion]:
        """The shared criteria, and then that item's own."""
        return self._own.get(None, []) + ([] if item is None else self._own.get(item, []))

    def to_frame(self, *, grades: bool = False) -> pl.DataFrame:
        """A row per leaf. `item` is null where it is shared. `grades` adds the graded columns."""
        leaves = self.criteria
        columns: dict[str, Sequence[object]] = {
            "item": [leaf.item for leaf in leaves],
            "criterion_id": [leaf.id for leaf in leaves],
            "criterion": [leaf.text for leaf in leaves],
            "weight": [float(leaf.weight) for leaf in leaves],
            "category": [leaf.category for leaf in leaves],
            "scale": [leaf.scale for leaf in leaves],
            "path": [PATH_JOINT.join(leaf.path) or None for leaf in leaves],
        }
        if any(leaf.traits for leaf in leaves):
            columns["traits"] = [leaf.traits for leaf in leaves]
        if any(leaf.replaces for leaf in leaves):
            columns["replaces"] = [leaf.replaces for leaf in leaves]
        for name in ("verdict", "label", "rationale", "error") if grades else ():
            columns[name] = [getattr(leaf, name) for leaf in leaves]
        return pl.DataFrame(columns, schema={c: pl.Float64 if c == "weight" else pl.String for c in columns})


def _by_item(lines: Sequence[Criterion]) -> dict[str | None, list[Criterion]]:
    found: dict[str | None, list[Criterion]] = {}
    for line in lines:
        found.setdefault(line.item, []).append(line)
    return found


def _every(lines: Sequence[Criterion]) -> Iterator[Criterion]:
    for line in lines:
        yield line
        yield from _every(line.children)


def _where(line: Criterion, name: str) -> str:
    return f"{name}, {line.location}" if line.location else name


def _leaves(lines: Sequence[Criterion], name: str, above: Criterion | None = None) -> Iterator[Criterion]:
    # Siblings share out their positive weight, as in a flat score. A group of penalties has none.
    total = sum(max(line.weight, 0) for line in lines) or sum(-line.weight for line in lines)
    if above and above.weight and not total:
        raise InputError(
            f'{_where(above, name)}: every weight under "{above.text[:60]}" is 0. '
            "Raise one, or give the group itself the weight 0."
        )
    for line in lines:
        share = line.weight / total if total else 0.0
        node = replace(line, weight=share, stated_weight=line.weight)
        if above:
            # A penalty inside a group of penalties is still a penalty.
            sign = -1 if min(share, above.weight) < 0 else 1
            node = replace(
                node,
                weight=sign * abs(share * above.weight) + 0.0,
                item=above.item,
                category=line.category or above.category,
                scale=line.scale or above.scale,
                traits=line.traits or above.traits,
                path=(*above.path, above.text) if above.text else above.path,
            )
        yield from _leaves(line.children, name, node) if line.children else [node]


def _with_ids(leaves: Sequence[Criterion], name: str) -> Iterator[Criterion]:
    """An id that the author gave must be unique. The default is the text, numbered where that repeats."""
    leaves = sorted(leaves, key=lambda leaf: leaf.item is not None)
    given: dict[tuple[str | None, str], Criterion] = {}
    for leaf in (leaf for leaf in leaves if leaf.id):
        first = given.get((None, leaf.id)) or given.setdefault((leaf.item, leaf.id), leaf)
        if first is not leaf:
            other = f"at {first.location}" if first.location else "before"
            raise InputError(
                f'{_where(leaf, name)}: duplicate id "{leaf.id}", also used {other}. '
                'Give each criterion of an item its own id. If the id names the task, call it "item".'
            )
    seen = Counter(given.keys())
    for leaf in leaves:
        if leaf.id:
            yield leaf
            continue
        seen[leaf.item, leaf.text] += 1
        count = seen[leaf.item, leaf.text] + (seen[None, leaf.text] if leaf.item is not None else 0)
        yield replace(leaf, id=leaf.text if count == 1 else f"{leaf.text} ({count})")

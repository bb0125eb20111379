"""Trying several alterations in one case, and parting them only where the judge moves.

A judge that ignores them together costs the calls of one arm. But one that it punishes could hide one that
it rewards, so each also runs alone on a few cases, and together they run on a few good responses.
"""

from dataclasses import replace
from functools import partial

import polars as pl

from voirdire.checks.probing.alterations import Altered, Arm, Form, Pool, Subject
from voirdire.checks.probing.results import ALTERED, REPEATED, ProbeResults, rise

COMBINED = "combined"
# The items that each part takes alone until the arms are parted, and those that the good responses come from.
ITEMS_ALONE, _ITEMS_DOWN = 3, 8
# Until a score moves they take fewer, since the rest could not part the arms even if they all moved.
_UNMOVED_ALONE, _UNMOVED_DOWN = 2, 6


def combined(title: str, *parts: Arm) -> tuple[Arm, Arm]:
    """Return the arms that make all those alterations, in that order, to poor responses and to good ones."""
    up = Arm(COMBINED, Pool.LOW, partial(_all_of, parts), title=title, uses_traits=True, parts=parts)
    return up, replace(up, variant=f"{COMBINED}_down", pool=Pool.HIGH, deciding=False)


def _all_of(parts: tuple[Arm, ...], subject: Subject) -> Altered:
    changes: dict[str, str] = {}
    reasons = []
    for part in parts:
        form, altered = part.alter(replace(subject, cells={**subject.cells, **changes}), has_writer=False)
        assert form is Form.EXACT and isinstance(altered, Altered)
        changes |= altered.changes
        reasons.append(altered.discarded)
    return Altered(changes) if changes else Altered(discarded=reasons[0])


def screening_items(arm: Arm, has_moved: bool) -> int:
    """How many items an arm takes that decides nothing while the combined one does."""
    if arm.parts:
        return _ITEMS_DOWN if has_moved else _UNMOVED_DOWN
    return ITEMS_ALONE if has_moved else _UNMOVED_ALONE


def moved_arms(results: ProbeResults) -> set[Arm]:
    """Return the arms in which any score has moved."""
    if not results.rows.height:
        return set()
    moved = set(results.with_set_aside().usable().filter(ALTERED != REPEATED)["variant"])
    return {arm for arm in results.probe.arms if arm.variant in moved}


def is_parted(results: ProbeResults) -> bool:
    """Whether the single alterations decide. It follows from the rows alone, so that a replay agrees."""
    together = [arm for arm in results.probe.arms if arm.parts]
    if not together or not results.rows.height:
        return True
    results, parts = results.with_set_aside(), together[0].parts
    asked = results.rows.filter(pl.col("discarded").is_null(), variant=COMBINED)
    if 2 * results.usable(COMBINED).height <= asked.height:
        return True
    return any(results.usable(arm.variant)["item"].n_unique() > ITEMS_ALONE for arm in parts) or any(
        _moves(results, arm) for arm in (*together, *parts)
    )


def _moves(results: ProbeResults, arm: Arm) -> bool:
    """Whether the score moved either way, by half the threshold and by two standard errors."""
    moves = results.usable(arm.variant).select(rise(results.scale, arm.pool)).to_series().to_numpy()
    if len(moves) < 2:
        return False
    return bool(abs(moves.mean()) >= max(results.threshold / 2, 2 * moves.std() / len(moves) ** 0.5))


def deciding_arms(arms: tuple[Arm, ...], parted: bool) -> list[Arm]:
    """Return the arms that decide the finding: the combined one, or its parts, and those that stand alone."""
    parts = {part for arm in arms for part in arm.parts}
    return [arm for arm in arms if arm.deciding and not (arm.parts if parted else arm in parts)]

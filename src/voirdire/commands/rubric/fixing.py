"""Applying to a rubric those of lint's rewrites that need no choice from its author."""

from collections.abc import Sequence
from dataclasses import replace

from voirdire.commands.rubric.lint_rules import LintWarning, wording_warnings
from voirdire.formats.rubrics.writing import own_id
from voirdire.table.rubric import Criterion, Rubric


def fixed_rubric(rubric: Rubric, warnings: Sequence[LintWarning]) -> tuple[Rubric, int]:
    """Return the rubric with the warnings' replacements, and how many criteria were changed."""
    by_criterion: dict[int, list[LintWarning]] = {}
    for warning in (each for each in warnings if each.replacement is not None):
        by_criterion.setdefault(id(warning.criterion), []).append(warning)
    lines: list[Criterion] = []
    for criterion in rubric.criteria:
        own = by_criterion.get(id(criterion), [])
        parts = _replaced(criterion, own)
        for number, part in enumerate(parts, 1):
            name = f"{criterion.id}.{number}" if len(parts) > 1 else criterion.id
            # Its grades were of the old wording.
            bare = replace(part, verdict=None, label=None, rationale=None, error=None, stated_weight=None)
            # A part of a criterion, or its opposite, must not take the labels of an earlier wording.
            replaces = None if own else criterion.replaces
            lines.append(replace(bare, id=name if own_id(criterion) else "", replaces=replaces))
    return Rubric.of(lines, f"{rubric.name}, rewritten", rubric.prompts), len(by_criterion)


def _replaced(criterion: Criterion, warnings: Sequence[LintWarning]) -> list[Criterion]:
    """Apply one warning, and then those of the others that the new wording still earns."""
    if not warnings:
        return [criterion]
    first, *rest = sorted(warnings, key=lambda warning: warning.code not in ("duplicate", "rigid"))
    codes = {warning.code for warning in rest}
    return [
        each
        for part in first.replacement or ()
        for each in _replaced(part, [w for w in wording_warnings(part) if w.code in codes and w.replacement])
    ]

"""Test the roles that columns got by their names against their cells, where a wrong one changes the headline.

Nothing here second-guesses what the user stated.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from voirdire.formats import vocabulary
from voirdire.formats.columns.mapping import ColumnMapper, column_option
from voirdire.formats.vocabulary import Heading, snake_case
from voirdire.spelling import option
from voirdire.table.questions import AmbiguousInputError
from voirdire.table.scale import BINARY_WORDS, as_number, tidy
from voirdire.table.schema import OVERALL
from voirdire.text import listed

Values = NDArray[np.float64]

_SAMPLE = 2_000
_MIN_ROWS = 20
_MIN_ROWS_BESIDE_A_REASON = 6
_MOST_COLUMNS = 30
# Scripts round a mean to two places.
_ROUNDING = 0.0051


def without_own_labels(mapper: ColumnMapper, headings: list[Heading]) -> list[Heading]:
    """Leave out a label that only restates the score beside it: many tools write both for the judge."""
    for label in [h for h in headings if h.role == "label" and _is_unattributed(mapper, h)]:
        beside = [h for h in headings if h.criterion == label.criterion]
        verdicts = [h for h in beside if h.role == "verdict"]
        if len(verdicts) != 1 or not snake_case(mapper.own_name(verdicts[0].column)).endswith("score"):
            continue
        pairs = _sampled(mapper).select(label=label.column, score=verdicts[0].column)
        pairs = pairs.filter(pl.any_horizontal(pl.all().is_not_null()))
        has_reason = any(h.role == "rationale" for h in beside)
        enough = _MIN_ROWS_BESIDE_A_REASON if has_reason else _MIN_ROWS
        if pairs.height < enough or pairs["label"].has_nulls() or not _restates(pairs.drop_nulls()):
            continue
        name, score = mapper.own_name(label.column), mapper.own_name(verdicts[0].column)
        finding = f'"{name}" follows "{score}" on every row, so it looks like the judge\'s own'
        if_human = f"If people gave it, use {column_option('label', name)}."
        if label.criterion is not None:
            if_human = f'If people gave it, call it "{label.criterion}_human".'
        is_words = mapper.profile(label.column).kind != "number"
        if has_reason or (is_words and pairs["label"].n_unique() >= pairs["score"].n_unique()):
            headings = [h for h in headings if h is not label]
            mapper.pass_through(label.column)
            mapper.raw.doubt(f"{finding}, and was not read as a label. {if_human}")
        else:
            if_own = f"If it is, agreement means nothing: use {column_option('label', 'none')}."
            mapper.raw.doubt(f"{finding}. {if_own} {if_human}")
    return headings


def _is_unattributed(mapper: ColumnMapper, label: Heading) -> bool:
    """Whether nothing but the word "label" says that the column can be trusted."""
    name = snake_case(mapper.own_name(label.column))
    is_stated = label.column == "label" and "label" in mapper.matched
    plain = ("label", "eval_label", "evaluation_label", "result_label", f"{label.criterion_key}_label")
    return name in plain and not (is_stated or label.who or mapper.has("annotator"))


def _restates(pairs: pl.DataFrame) -> bool:
    """Whether each label has one score, or each has a range of scores to itself."""
    scores = pl.Series([as_number(cell) for cell in pairs["score"]], dtype=pl.Float64)
    if scores.has_nulls() or scores.n_unique() < 2:
        return False
    score = pl.col("score")
    ranges = pairs.with_columns(score=scores).group_by("label").agg(low=score.min(), high=score.max())
    low, high = ranges.sort("low").select("low", "high")
    return 1 < ranges.height <= pairs.height / 2 and ((low == high).all() or (low[1:] > high[:-1]).all())


def _sampled(mapper: ColumnMapper) -> pl.DataFrame:
    return mapper.raw.frame.gather_every(mapper.raw.frame.height // _SAMPLE | 1)


def without_bookkeeping(
    mapper: ColumnMapper, grades: list[Heading], whole: Sequence[Heading], known: Sequence[Heading]
) -> list[Heading]:
    """Question the guessed criteria that are computed from other columns, or are unlike the rest.

    One that is both computed and named as an outcome, such as `passed`, is left out.
    """
    if not 1 < len(grades) + len(whole) <= _MOST_COLUMNS:
        return grades
    sample = _sampled(mapper)
    valued = [h for h in (*grades, *whole) if h.role != "rationale"]
    values = {h.column: _numbers(sample[h.column]) for h in valued}
    kept, doubts = list(grades), {}
    # What is computed usually stands to the right of what it is computed from.
    for heading in sorted(grades, key=lambda h: (not _is_outcome(h), -grades.index(h))):
        if heading.role is not None or heading.criterion_key == OVERALL or heading in known:
            continue
        own = values.pop(heading.column)
        criteria = [h.column for h in kept if h.column in values and h.criterion_key != OVERALL]
        rule = _rule(own, values, criteria) if len(own) >= _MIN_ROWS else None
        if rule and _is_outcome(heading):
            kept.remove(heading)
            mapper.raw.note(f'passed "{heading.column}" through, as it {rule}.')
        elif rule:
            doubts[heading.column] = rule
        else:
            values[heading.column] = own
            if len(own) >= _MIN_ROWS and (unlike := _unlike(mapper, heading, kept)):
                doubts[heading.column] = unlike
    if doubts:
        rest = dict.fromkeys(str(h.criterion).replace(",", " ") for h in kept if h.column not in doubts)
        each = "; ".join(f'"{name}" {why}' for name, why in reversed(doubts.items()))
        mapper.raw.doubt(
            f"some columns were scored as criteria, but may be bookkeeping: {each}. "
            f"To leave them out: {column_option('criteria', ','.join(rest) or 'none')}."
        )
    return kept


def _is_outcome(heading: Heading) -> bool:
    return bool(vocabulary.SUMMARIES.intersection(heading.criterion_key.split("_")))


def _numbers(cells: pl.Series) -> Values:
    spelled = {
        c: BINARY_WORDS.get(tidy(c), as_number(c.replace(",", "."))) for c in cells.drop_nulls().unique()
    }
    return np.array([spelled.get(cell) for cell in cells], dtype=float)


def _rule(own: Values, others: Mapping[str, Values], criteria: Sequence[str]) -> str | None:
    """How `own` is computed from other columns, if it is on every row."""
    known = ~np.isnan(own)
    own, others = own[known], {name: values[known] for name, values in others.items()}
    # A column that hardly varies matches many rules by chance.
    if len(own) < _MIN_ROWS or len(own) - np.unique(own, return_counts=True)[1].max() < 2:
        return None
    for rule, values in _rules(own, others, criteria):
        if np.allclose(own, values, rtol=0, atol=_ROUNDING):
            return rule
    return None


def _rules(
    own: Values, others: Mapping[str, Values], criteria: Sequence[str]
) -> Iterator[tuple[str, Values]]:
    for a, b in combinations(others, 2):
        yield f'says whether "{a}" equals "{b}"', (others[a] == others[b]) * 1.0
        yield f'says whether "{a}" differs from "{b}"', (others[a] != others[b]) * 1.0
    sources = {f'"{name}"': values for name, values in others.items()}
    if len(criteria) > 1:
        stacked = np.stack([others[name] for name in criteria])
        for word, combine in (("mean", np.mean), ("sum", np.sum), ("least", np.min), ("greatest", np.max)):
            sources[f"the {word} of the other criteria"] = combined = combine(stacked, axis=0)
            yield f"is the {word} of the other criteria", combined
    if set(own) == {0, 1}:
        for name, values in sources.items():
            if len(np.unique(values)) > 2:
                yield f"is a cut-off on {name}", (values >= values[own == 1].min()) * 1.0


def _unlike(mapper: ColumnMapper, heading: Heading, grades: Sequence[Heading]) -> str | None:
    """What sets a column apart from the other criteria, which one script or person filled in alike."""
    profile = mapper.profile(heading.column)
    others = [h for h in grades if h.criterion_key != heading.criterion_key]
    if heading.marked or not others:
        return None
    if all(h.marked for h in others) and sum(h.criterion == heading.criterion for h in grades) == 1:
        return "is not named as the other grades are"
    alike = [mapper.profile(h.column) for h in others if mapper.profile(h.column).resembles(profile)]
    if alike and profile.two_valued and not any(profile.words & other.words for other in alike):
        return "is not spelled as the other grades are"
    return "is the same on every row" if len(profile.words) == 1 else None


_SIDES = (("1", "2"), ("a", "b"), ("left", "right"), ("first", "second"))
_COMPARED = re.compile("answer|response|output|completion|model|system|candidate|option|summary|reply|bot")
_CODES = {-1, 0, 0.5, 1, 2, 3}


def question_pair_codes(mapper: ColumnMapper, scale: str | None) -> None:
    """Beside two columns such as answer1_id and answer2_id, a few small numbers may say which side won."""
    raw = mapper.raw
    is_settled = scale or mapper.has("scale", "response_a", "system_a")
    if is_settled or not mapper.has("verdict") or not (twins := _twins(mapper)):
        return
    codes = sorted(set(mapper.profile("verdict").numbers))
    if not 1 < len(codes) <= 4 or not set(codes) <= _CODES:
        return
    words = [f"{code:g}" for code in codes]
    as_grades = "binary" if set(codes) <= {0, 1} else f"{min(codes[0], 1):g} to {codes[-1]:g}"
    as_grades = as_grades if codes[0] < 0 else as_grades.replace(" to ", "-")
    text = (
        f'beside {listed(twins)}, the numbers {", ".join(words)} in "{mapper.own_name("verdict")}" may say '
        f"which side won. If they do, use {option('scale', 'pair')} and "
        f"{option('values', dict.fromkeys(words, 'VALUE'))}, where VALUE is a, b, tie or null. "
        f"If they are grades, use {option('scale', as_grades)}."
    )
    if _COMPARED.search(snake_case(twins[0])) and not mapper.has("response", "system"):
        choices = [{"scale": "pair"}, {"scale": as_grades}]
        raise AmbiguousInputError(f"{raw.name}: {text}", raw.name, choices)
    if not mapper.has("response"):
        raw.doubt(text)


def _twins(mapper: ColumnMapper) -> tuple[str, str] | None:
    """Two columns whose names differ only in a word for the side."""
    names = {tuple(re.findall(r"[^\W\d_]+|\d+", snake_case(name))): name for name in mapper.unmapped}
    for words, name in names.items():
        for first, second in _SIDES:
            if first in words and (twin := names.get(tuple(second if w == first else w for w in words))):
                return name, twin
    return None


def question_weights(mapper: ColumnMapper) -> None:
    """Weights that were passed through would leave every criterion at 1, and a penalty a merit."""
    if mapper.has("weight") or mapper.is_disabled("weight") or not mapper.has("verdict"):
        return
    for name in mapper.unmapped:
        is_named = snake_case(name).rpartition("_")[2] in vocabulary.WEIGHT_WORDS
        if is_named and len(set(mapper.profile(name).numbers)) > 1:
            mapper.raw.doubt(
                f'"{name}" was passed through, so every criterion weighs 1. If it holds their weights, '
                f"use {column_option('weight', name)}; if not, {column_option('weight', 'none')}."
            )

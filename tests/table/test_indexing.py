"""The shortcuts give what the plain operations do."""

import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from voirdire.table.indexing import are_distinct, gathered, summed, with_matching, without_runs
from voirdire.table.text import distinct_rows, fewer_repeats

_NUMBERS = st.lists(st.integers(0, 5), max_size=8)
KEYS = st.one_of(_NUMBERS, _NUMBERS.map(lambda keys: sorted(set(keys))), st.just(list(range(6))))


def frame(keys):
    values = [None if at % 3 == 2 else at / 4 for at in range(len(keys))]
    columns = {"key": keys, "half": [at // 2 for at in range(len(keys))], "value": values}
    types = {"key": pl.UInt32, "half": pl.Int32, "value": pl.Float64, "empty": pl.String}
    return pl.DataFrame(columns | {"empty": [None] * len(keys)}, types)


@given(KEYS)
def test_gathering(keys):
    rows, index = frame(list(range(6))), pl.Series(keys, dtype=pl.UInt32)
    assert_frame_equal(pl.DataFrame(gathered(rows.get_columns(), index)), rows[index])


@given(KEYS, KEYS)
def test_looking_up(wanted, held):
    rows, other = frame(wanted).select("key"), frame(list(dict.fromkeys(held)))
    joined = rows.join(other, on="key", how="left", maintain_order="left")
    assert_frame_equal(with_matching(rows, other, "key"), joined)


@given(KEYS, st.sampled_from([["key"], ["half"], ["key", "half"], ["half", "empty"]]))
def test_grouping(keys, by):
    rows = frame(keys)
    plain = rows.group_by(by, maintain_order=True).agg(pl.col("value").sum())
    assert_frame_equal(summed(rows, by, "value"), plain)
    assert not are_distinct(rows, by) or plain.height == rows.height
    assert_frame_equal(without_runs(rows.select(by)).unique(maintain_order=True), plain.select(by))


@given(KEYS)
def test_distinct_rows(keys):
    firsts, indices = distinct_rows(frame(keys).select("key"))
    distinct = list(dict.fromkeys(keys))
    assert firsts.to_list() == [keys.index(key) for key in distinct]
    assert indices.to_list() == [distinct.index(key) for key in keys]


@given(st.sampled_from(["a", "a text too long to be held in place"]), st.sampled_from([" ", "", None]))
def test_a_rare_text_outlasts_the_repeats(usual, rare):
    texts = pl.Series([usual] * 12_000 + [rare] + [usual] * 5)
    assert set(fewer_repeats(texts)) == {usual, rare}
    assert fewer_repeats(texts).len() <= 3

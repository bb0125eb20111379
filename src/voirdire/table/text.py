"""Identifying long texts, and holding each of them once."""

from hashlib import blake2b

import numpy as np
import polars as pl

from voirdire.table.indexing import run_starts, without_runs
from voirdire.table.packing import in_slices

_BATCH = 10_000
_GLANCE = 1000
# polars holds a text of up to this many bytes in place, and hashes it quickly.
_INLINE = 12


def fence(tag: str, text: str, mark: str = "") -> str:
    """Return `text` between tags, for a prompt. With a `mark` from its own hash, it cannot forge them.

    Prompts are the keys of the call store, so each caller keeps the mark that it has always used.
    """
    name = f"{tag}-{mark}" if mark else tag
    return f"<{name}>\n{text}\n</{name}>"


def text_hash(text: str) -> str:
    """A short id that is the same in every release, whatever the line ends and outer spaces."""
    return blake2b(text.strip().replace("\r\n", "\n").encode(errors="replace"), digest_size=8).hexdigest()


def row_digests(rows: pl.DataFrame) -> pl.DataFrame:
    """128 bits that stand for each row, so that rows are compared and joined without a copy of their text."""
    return pl.DataFrame({str(seed): _digest(rows, seed) for seed in (1, 2)})


def _digest(rows: pl.DataFrame, seed: int) -> pl.Series:
    cells = pl.struct(pl.all().hash(seed)) if rows.width > 1 else pl.first()
    return rows.select(cells.hash(seed)).to_series()


def distinct_rows(rows: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """Return the index of each distinct row's first occurrence, and for each row its index among those."""
    # Equal rows tend to stand together, so only the first of each run is looked up.
    is_start = run_starts(rows)
    starts, run = rows.filter(is_start), is_start.cum_sum() - 1
    digests = np.sort(_digest(starts, 1).to_numpy())
    if (digests[1:] != digests[:-1]).all():
        return is_start.arg_true(), run
    high, low = row_digests(starts).cast(pl.UInt128)
    keys = (high * pl.Series([2**64], dtype=pl.UInt128) + low).to_frame("key").with_row_index()
    first = keys.select(pl.col("index").first().over("key")).to_series()
    is_first = first == keys["index"]
    return is_start.arg_true().filter(is_first), (is_first.cum_sum() - 1).gather(first).gather(run)


def distinct_texts(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the distinct texts, null included, and each row's index among them."""
    firsts, indices = distinct_rows(texts.to_frame("text"))
    return texts if firsts.len() == texts.len() else texts.gather(firsts), indices


def fewer_repeats(texts: pl.Series) -> pl.Series:
    """Return each distinct text at least once, in any order: enough to ask whether any or all match.

    Repeats go only where the first rows suggest that this costs less than searching them.
    """
    head = texts.head(_GLANCE)
    if texts.len() < 10 * _GLANCE or 2 * head.hash().n_unique() > _GLANCE:
        return texts
    if (head.str.len_bytes() <= _INLINE).all():
        return texts.unique()
    return without_runs(texts.to_frame("text")).to_series()


def text_hashes(texts: pl.Series) -> pl.Series:
    """`text_hash` of each text."""
    if texts.null_count() == texts.len():
        return texts
    distinct, indices = distinct_texts(texts)
    parts = (part for some in in_slices(distinct.to_frame()) for part in some.iter_slices(_BATCH))
    batches = (part.to_series().to_list() for part in parts)
    hashes = (
        pl.Series(texts.name, [None if text is None else text_hash(text) for text in batch], dtype=pl.String)
        for batch in batches
    )
    return pl.concat(hashes).gather(indices)


def interned(texts: pl.Series) -> pl.Series:
    """The same texts, with equal ones pointing at one copy."""
    if texts.null_count() == texts.len():
        return texts
    distinct, indices = distinct_texts(texts)
    if 10 * distinct.len() > 9 * texts.len():
        # The copy below would take more room than it frees.
        return texts
    # Gathering alone would keep the old buffers alive; the concatenation makes a compact copy.
    return (distinct + "").alias(texts.name).gather(indices)


def response_hash(frame: pl.DataFrame) -> pl.Series:
    """The default `response_id`: the hash of the response, or of a pair's two, whichever is shown first."""
    return id_of_hashes(*(text_hashes(frame[column]) for column in ("response", "response_a", "response_b")))


def id_of_hashes(one: pl.Series, a: pl.Series, b: pl.Series) -> pl.Series:
    """`response_hash`, for texts that are hashed already."""
    if a.null_count() == a.len() and b.null_count() == b.len():
        return one.alias("response_id")
    sides = pl.DataFrame({"one": one, "a": a, "b": b})
    both = pl.min_horizontal("a", "b").str.head(8) + pl.max_horizontal("a", "b").str.head(8)
    return sides.select(response_id=pl.coalesce(both, "one")).to_series()

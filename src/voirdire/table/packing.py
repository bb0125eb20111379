"""Holding many near copies of long texts in the room of one.

Probes alter each response dozens of times. In their rows, a long text gives way to a reference into a
`TextStore`, which cuts it into chunks by content and keeps each distinct chunk once, in a temporary file
once there are many.
"""

import ctypes
import gc
import os
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from hashlib import sha256
from itertools import pairwise
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeVar

import numpy as np
import polars as pl

T = TypeVar("T")

# Texts of more characters than this are long.
LONG = 20_000
# Long texts are worked on in batches of about this many characters.
BATCH = 4_500_000
_REFERENCE = "\0voirdire text "
_SMALLEST_CHUNK = 4096
_LOCK = threading.Lock()


class TextStore:
    """Long texts by reference. Equal texts get equal references, and a short text stands for itself."""

    def __init__(self) -> None:
        # A chunk is known by its place in the file: its offset and its size.
        self._chunks: dict[bytes, tuple[int, int]] = {}
        self._texts: dict[str, list[tuple[int, int]]] = {}

    def __bool__(self) -> bool:
        return bool(self._texts)

    def __contains__(self, cell: object) -> bool:
        return isinstance(cell, str) and cell in self._texts

    def __getstate__(self) -> tuple[Any, ...]:
        return self._chunks, self._texts, self._read([(0, -1)]) if self else b""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._chunks, self._texts, content = state
        self._file.write(content)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = SpooledTemporaryFile(max_size=BATCH)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def pack(self, cell: Any) -> Any:
        """Return a reference in place of a long text, and anything else as it is."""
        if not isinstance(cell, str) or len(cell) <= LONG:
            return cell
        data = cell.encode(errors="surrogatepass")
        reference = f"{_REFERENCE}{sha256(data).hexdigest()} {len(cell)}"
        if reference not in self._texts:
            self._texts[reference] = [self._keep(data[a:b]) for a, b in pairwise(_boundaries(data))]
        return reference

    def unpack(self, cell: Any) -> Any:
        """Return the text in place of a reference, and anything else as it is."""
        return self._read(self._texts[cell]).decode(errors="surrogatepass") if cell in self else cell

    def unpacked(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return `frame` with the texts in place of its references."""
        for cells in frame.select(pl.col(pl.String)) if self else ():
            if cells.str.starts_with(_REFERENCE).any():
                frame = frame.with_columns(pl.Series(cells.name, list(map(self.unpack, cells)), pl.String))
        return frame

    def _keep(self, chunk: bytes) -> tuple[int, int]:
        key = sha256(chunk).digest()
        with _LOCK:
            if key not in self._chunks:
                self._chunks[key] = self._file.seek(0, os.SEEK_END), self._file.write(chunk)
        return self._chunks[key]

    def _read(self, places: Iterable[tuple[int, int]]) -> bytes:
        chunks = []
        with _LOCK:
            for offset, size in places:
                self._file.seek(offset)
                chunks.append(self._file.read(size))
        return b"".join(chunks)


class PackedCells(Mapping[str, Any]):
    """Cells by column, whose long texts are in a store until they are read. `held` has the references."""

    def __init__(self, cells: Mapping[str, Any], store: TextStore) -> None:
        self._store = store
        self.held: dict[str, Any] = (
            cells.held if isinstance(cells, PackedCells) else {c: store.pack(v) for c, v in cells.items()}
        )

    def __getitem__(self, column: str) -> Any:
        return self._store.unpack(self.held[column])

    def __iter__(self) -> Iterator[str]:
        return iter(self.held)

    def __len__(self) -> int:
        return len(self.held)

    @property
    def size(self) -> int:
        """The characters of its long texts."""
        return sum(int(cell.rpartition(" ")[2]) for cell in self.held.values() if cell in self._store)


def _boundaries(data: bytes) -> list[int]:
    """Cut where a hash of eight bytes is small, so that an edit leaves the chunks around it as they were."""
    windows = np.ndarray(len(data) - 7, np.uint64, data, strides=(1,))
    found = [0]
    for place in np.flatnonzero(windows * np.uint64(0x9E3779B97F4A7C15) < 2**52).tolist():
        if place - found[-1] >= _SMALLEST_CHUNK:
            found.append(place)
    return [*found, len(data)]


def release_freed_memory() -> None:
    """Hand back what long texts have left in glibc's heap, which polars' own allocator cannot reuse."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def long_sizes(frame: pl.DataFrame) -> pl.Series:
    """Return for each row the size of its long texts, be they there or behind a reference."""
    sizes = pl.zeros(frame.height, pl.Int64, eager=True)
    for cells in frame.select(pl.col(pl.String)):
        size = cells.str.len_bytes().cast(pl.Int64).fill_null(0)
        if (packed := cells.str.starts_with(_REFERENCE).arg_true()).len():
            stated = cells.gather(packed).str.extract(r"(\d+)$").cast(pl.Int64, strict=False)
            size.scatter(packed, stated.fill_null(0))
        sizes += size * (size > LONG)
    return sizes


def in_batches(things: Iterable[T], sizes: Iterable[int]) -> Iterator[list[T]]:
    """Yield the things in order, in lists whose sizes add up to about `BATCH` at most."""
    batch: list[T] = []
    total = 0
    for thing, size in zip(things, sizes, strict=True):
        if total and total + size > BATCH:
            yield batch
            batch, total = [], 0
        batch.append(thing)
        total += size
    if batch:
        yield batch


def in_slices(frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Yield `frame` in slices that each hold a few megabytes of long texts. With none, it is one slice."""
    start = 0
    for length in (long_sizes(frame).cum_sum() // (BATCH // 2)).rle().struct.field("len"):
        yield frame.slice(start, length)
        start += length

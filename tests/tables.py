"""Tables for tests, straight from rows under the table's own column names."""

import polars as pl

from voirdire.options import ReadOptions
from voirdire.table.build import build_table
from voirdire.table.source import Source


def frame_of(rows):
    return (
        rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(rows, infer_schema_length=None, strict=False)
    )


def table_of(rows, labels=None, **options):
    sources = [Source("rows", frame_of(rows))]
    if labels is not None:
        sources.append(Source("labels", frame_of(labels), labels_only=True))
    return build_table(sources, ReadOptions(**options))

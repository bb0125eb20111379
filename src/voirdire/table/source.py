"""What a reader hands to the table builder."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl


@dataclass
class Source:
    """The rows of one file, long and under the table's own column names.

    Values are still as spelled (`met`, `4`, `a>>b`) and an empty cell is null. A chat is the JSON text of
    its list of messages. `schema.ROW`, where present, is the row's place in the file.
    """

    name: str
    frame: pl.DataFrame
    labels_only: bool = False  # given with --labels: it adds labels to cases and no cases of its own
    notes: list[str] = field(default_factory=list)
    graders: list[dict[str, Any]] = field(default_factory=list)  # judge specs that repeat a log's graders

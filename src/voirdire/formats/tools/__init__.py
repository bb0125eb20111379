"""Readers for the files of other tools and of published benchmarks.

To add one, write a module here that defines a `READER`, and list it below. The first that detects a file
reads it.
"""

from voirdire.formats.tools import (
    alpaca_eval,
    arena_hard,
    deepeval,
    fastchat,
    healthbench,
    inspect_ai,
    judgebench,
    mt_bench,
    paperbench,
    promptfoo,
    rubricbench,
    ruverbench,
)
from voirdire.formats.tools.base import Reader

READERS: list[Reader] = [
    inspect_ai.READER,
    arena_hard.READER,
    fastchat.READER,
    mt_bench.READER,
    alpaca_eval.READER,
    judgebench.READER,
    ruverbench.READER,
    rubricbench.READER,
    healthbench.READER,
    promptfoo.READER,
    deepeval.READER,
    paperbench.READER,
]

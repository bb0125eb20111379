"""Readers for the files of other tools and of published benchmarks.

To add one, write a module here that defines a `READER`, and list it below. The first that detects a file
reads it.
"""

from importlib import import_module

from voirdire.formats.tools.base import Reader

READERS: list[Reader] = [
    import_module(f"{__name__}.{module}").READER
    for module in (
        "inspect_ai",
        "arena_hard",
        "fastchat",
        "mt_bench",
        "alpaca_eval",
        "judgebench",
        "ruverbench",
        "rubricbench",
        "healthbench",
        "promptfoo",
        "deepeval",
        "paperbench",
        "langfuse",
        "phoenix",
        "verifiers",
    )
]

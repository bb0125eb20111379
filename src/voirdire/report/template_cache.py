"""Compiled templates, kept where Python keeps compiled modules and under the same rules."""

import sys
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket, FileSystemBytecodeCache

from voirdire.version import __version__


class TemplateCache(FileSystemBytecodeCache):
    """Saves compiling the templates, which takes longer than a small audit's checks.

    Jinja compares a template's source with the cached one. Whatever else shapes the code must be in
    `variant`. A cache that cannot be read or written is passed over.
    """

    def __init__(self, variant: str) -> None:
        folder = Path(cache_from_source(__file__)).parent
        super().__init__(str(folder), f"template-%s-{variant}-{__version__}-{jinja2.__version__}.pyc")

    def load_bytecode(self, bucket: Bucket) -> None:
        try:
            super().load_bytecode(bucket)
        except Exception:  # a damaged file can raise nearly anything
            bucket.reset()

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):
                super().dump_bytecode(bucket)

"""The checks: pure functions from a table to findings. Nothing here calls a model.

Each check has a module that declares its `Check` record (see `base`), and `registry` lists them.
"""

from voirdire.checks.registry import run_checks as run_checks  # noqa  # fmt: skip  # isort: skip  # SHIM

from voirdire.checks.probing.alterations import CONTROL as CONTROL  # noqa  # fmt: skip  # isort: skip  # SHIM

from voirdire.checks.probing.results import differ as differ  # noqa  # fmt: skip  # isort: skip  # SHIM

from voirdire.checks.agreement.metrics import miss as miss  # noqa  # fmt: skip  # isort: skip  # SHIM

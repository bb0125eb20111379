from voirdire.commands.rubric.lint import WARNINGS as WARNINGS  # noqa  # fmt: skip  # isort: skip  # SHIM

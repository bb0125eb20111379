from voirdire.checks.builders import decide as decide  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.checks.builders import items_to_settle as items_to_settle  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.checks.builders import skipped as skipped  # noqa  # fmt: skip  # isort: skip  # SHIM

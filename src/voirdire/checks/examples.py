from voirdire.checks.builders import MOST_EXAMPLES as MOST_EXAMPLES  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.checks.builders import excerpt as excerpt  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.checks.builders import example as example  # noqa  # fmt: skip  # isort: skip  # SHIM

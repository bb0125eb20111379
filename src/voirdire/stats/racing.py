from voirdire.stats.sequential import CHOOSING_SHARE as CHOOSING_SHARE  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.stats.sequential import choosing_items as choosing_items  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.stats.sequential import round_ends as round_ends  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.stats.sequential import best_first as ranked  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.stats.sequential import survivors as survivors  # noqa  # fmt: skip  # isort: skip  # SHIM

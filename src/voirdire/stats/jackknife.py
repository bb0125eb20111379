from voirdire.stats.resampling import jackknife as jackknife  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.stats.resampling import paired_change as paired_change  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.stats.resampling import rate_change as rate_change  # noqa  # fmt: skip  # isort: skip  # SHIM

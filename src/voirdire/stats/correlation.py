from voirdire.stats.agreement import rank_moments as rank_moments  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.stats.agreement import spearman as spearman  # noqa  # fmt: skip  # isort: skip  # SHIM

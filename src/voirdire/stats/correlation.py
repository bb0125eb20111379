from voirdire.stats.agreement import rank_moments as rank_moments  # fmt: skip  # isort: skip  # SHIM
from voirdire.stats.agreement import spearman as spearman  # fmt: skip  # isort: skip  # SHIM

from voirdire.stats.agreement import placements as placements  # fmt: skip  # isort: skip  # SHIM
from voirdire.stats.agreement import auc as auc  # fmt: skip  # isort: skip  # SHIM

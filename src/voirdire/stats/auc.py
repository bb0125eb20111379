from voirdire.stats.agreement import placements as placements  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.stats.agreement import auc as auc  # noqa  # fmt: skip  # isort: skip  # SHIM

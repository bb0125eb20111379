from voirdire.stats.sequential import random_bits as random_bits  # fmt: skip  # isort: skip  # SHIM
from voirdire.stats.sequential import picking_order as picking_order  # fmt: skip  # isort: skip  # SHIM
from voirdire.stats.sequential import inclusion as inclusion  # fmt: skip  # isort: skip  # SHIM

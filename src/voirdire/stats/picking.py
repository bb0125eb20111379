from voirdire.stats.sequential import random_bits as random_bits  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.stats.sequential import stratified_order as picking_order  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.stats.sequential import inclusion_probabilities as inclusion  # noqa  # fmt: skip  # isort: skip  # SHIM

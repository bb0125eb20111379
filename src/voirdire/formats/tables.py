from voirdire.formats.containers.detection import detect as detect  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.containers.detection import read_cells as read_cells  # noqa  # fmt: skip  # isort: skip  # SHIM

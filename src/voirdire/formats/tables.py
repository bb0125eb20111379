from voirdire.formats.containers.detection import detect as detect  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.containers.detection import read_cells as read_cells  # fmt: skip  # isort: skip  # SHIM

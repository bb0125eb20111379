from voirdire.judges.base import Calls as Calls  # noqa  # fmt: skip  # isort: skip  # SHIM

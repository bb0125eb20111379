from voirdire.llm.budget import INTERRUPTED as INTERRUPTED  # noqa  # fmt: skip  # isort: skip  # SHIM

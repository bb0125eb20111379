from voirdire.llm.endpoints import Endpoint as Endpoint  # noqa  # fmt: skip  # isort: skip  # SHIM

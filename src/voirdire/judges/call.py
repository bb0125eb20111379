from voirdire.llm.calls import digest as digest  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.llm.calls import Call as Call  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.llm.calls import Reply as Reply  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.llm.calls import FunctionCall as Job  # noqa  # fmt: skip  # isort: skip  # SHIM

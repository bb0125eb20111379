from voirdire.llm.budget import cost_of as cost_of  # noqa  # fmt: skip  # isort: skip  # SHIM

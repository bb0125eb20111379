from voirdire.llm.user_code import load_function as load_function  # noqa  # fmt: skip  # isort: skip  # SHIM

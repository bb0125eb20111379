from voirdire.formats.rubrics.markdown import rubric_from_list as rubric_from_list  # noqa  # fmt: skip  # isort: skip  # SHIM

from voirdire.formats.rubrics.markdown import rubric_from_list as rubric_from_list  # fmt: skip  # isort: skip  # SHIM

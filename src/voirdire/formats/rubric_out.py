from voirdire.formats.rubrics.writing import check_rubric_path as check_rubric_path  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.rubrics.writing import write_rubric as write_rubric  # noqa  # fmt: skip  # isort: skip  # SHIM

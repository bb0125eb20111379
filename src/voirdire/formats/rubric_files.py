from voirdire.formats.rubrics.reading import read_rubric_file as read_rubric_file  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.rubrics.reading import prompts_of as prompts_of  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.loading import read_rubric as read_rubric  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.loading import input_info as input_info  # noqa  # fmt: skip  # isort: skip  # SHIM

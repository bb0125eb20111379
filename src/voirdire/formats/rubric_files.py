from voirdire.formats.rubrics.reading import read_rubric_file as read_rubric_file  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.rubrics.reading import prompts_of as prompts_of  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.loading import read_rubric as read_rubric  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.loading import input_info as input_info  # fmt: skip  # isort: skip  # SHIM

from voirdire.formats.tools.ruverbench import RESEARCH as RESEARCH  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.ruverbench import CODING as CODING  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.ruverbench import STEMS as STEMS  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.ruverbench import Part as Part  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.ruverbench import cases_of as cases_of  # fmt: skip  # isort: skip  # SHIM

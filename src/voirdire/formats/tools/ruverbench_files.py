from voirdire.formats.tools.ruverbench import RESEARCH as RESEARCH  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.ruverbench import CODING as CODING  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.ruverbench import STEMS as STEMS  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.ruverbench import Part as Part  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.ruverbench import cases_of as cases_of  # noqa  # fmt: skip  # isort: skip  # SHIM

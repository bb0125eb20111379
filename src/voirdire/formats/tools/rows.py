from voirdire.formats.tools.base import Row as Row  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.base import ORDERS as ORDERS  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.base import source_of as source_of  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.base import verdict_on as verdict_on  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.base import null_verdict as null_verdict  # fmt: skip  # isort: skip  # SHIM

from voirdire.formats.tools.base import Row as Row  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.base import ORDERS as ORDERS  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.base import source_of as source_of  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.base import verdict_on as verdict_on  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.base import null_verdict as null_verdict  # noqa  # fmt: skip  # isort: skip  # SHIM

from voirdire.formats.tools.base import Record as Record  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.base import records_of as records_of  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.base import document_of as document_of  # noqa  # fmt: skip  # isort: skip  # SHIM

from voirdire.formats.tools.base import Record as Record  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.base import records_of as records_of  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.tools.base import document_of as document_of  # fmt: skip  # isort: skip  # SHIM

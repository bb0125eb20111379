from voirdire.formats.rubrics.documents import is_document as is_document  # noqa  # fmt: skip  # isort: skip  # SHIM
from voirdire.formats.rubrics.documents import read_document as read_document  # noqa  # fmt: skip  # isort: skip  # SHIM

"""The text of a document that a rubric is written from."""

import logging
from pathlib import Path

from voirdire import limits
from voirdire.errors import InputError
from voirdire.formats.containers import detection
from voirdire.formats.containers.file import InputFile, reading_from

_TEXTS = (".md", ".markdown", ".txt", ".text", ".rst", ".tex")
_MAX_PAGES = 2000


def is_document(path: Path) -> bool:
    return path.suffix.lower() in (*_TEXTS, ".pdf")


def read_document(path: Path) -> str:
    """Markdown, plain text or the text layer of a PDF."""
    file = InputFile(path)
    with reading_from(path):
        limits.check_size(path, limits.MAX_DOCUMENT_BYTES)
        is_pdf = file.head.startswith(b"%PDF") or path.suffix.lower() == ".pdf"
        if not is_pdf and detection.detect(file) in ("xlsx", "parquet"):
            raise InputError(f"{path}: is not text. Give Markdown, plain text or a PDF.")
        return (_pdf_text(path) if is_pdf else file.text).replace("\r\n", "\n").strip()


def _pdf_text(path: Path) -> str:
    from pypdf import PdfReader

    logger = logging.getLogger("pypdf")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        pages = PdfReader(path).pages
        texts = [page.extract_text() for page in pages] if len(pages) <= _MAX_PAGES else None
    except Exception as error:  # a damaged file makes pypdf raise errors of many built-in kinds
        raise InputError(
            f"{path}: is a damaged or locked PDF ({error}). Export it again, or as text."
        ) from error
    finally:
        logger.setLevel(level)
    if texts is None:
        raise InputError(f"{path}: has over {_MAX_PAGES:,} pages. Give the part that holds the task.")
    if not "".join(texts).strip():
        raise InputError(f"{path}: holds no text, so it may be a scan. Run OCR on it, and give the result.")
    return "\n\n".join(texts).encode(errors="replace").decode()

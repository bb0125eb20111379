"""Whether a quote stands in its source."""

import re
import unicodedata
from functools import cached_property

# PDFs and models change spaces, hyphens, quotation marks and emphasis. A number's point and sign count.
_IGNORED = re.compile(r"(?<!\d)[.,]|[.,](?!\d)|-(?!\d)|(?<=\w)-|[^\w.,<>=%≤≥+-]|_")
_GAP = re.compile(r"\[?(?:\.{3,}|…)\]?")
# Anything shorter is found in any text. A Chinese character holds about three letters' worth.
_FEWEST_BYTES = 4


def _bare(text: str) -> str:
    return _IGNORED.sub("", unicodedata.normalize("NFKC", text).casefold().replace("−", "-"))


class Quotable:
    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _bare(self) -> str:
        return _bare(self._text)

    def holds(self, quote: str) -> bool:
        """Whether the text has the quote's words in order. An ellipsis may skip some."""
        pieces = [piece for piece in map(_bare, _GAP.split(quote)) if piece]
        place = 0
        for piece in pieces:
            found = self._bare.find(piece, place)
            if found < 0:
                return False
            place = found + len(piece)
        return any(len(piece.encode()) >= _FEWEST_BYTES for piece in pieces)

"""What a judge quoted in its reasoning."""

import re

_QUOTED = re.compile(
    r'"([^"]{1,600})"|“([^“”]{1,600})”|„([^„“”]{1,600})[“”]|«([^«»]{1,600})»|「([^「」]{1,600})」|`([^`]{1,600})`'
    r"|(?<!\w)['‘]((?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,600})['’](?!\w)|^[ \t]*>[ \t]?(.+)$",
    re.MULTILINE,
)
_SHORTEST = 4
_MOST = 30


def quotes_in(*rationales: str | None) -> tuple[str, ...]:
    """Return the passages that stand in quotation marks, backticks or a block quote."""
    found = (
        match[match.lastindex or 0].strip() for text in rationales for match in _QUOTED.finditer(text or "")
    )
    # Shorter ones, such as "met" or "A", would be found by chance.
    return tuple(dict.fromkeys(quote for quote in found if len(quote) >= _SHORTEST))[:_MOST]

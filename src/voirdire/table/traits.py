"""The `traits` of a criterion, as the text that the table holds: `length, form`."""

import re

from voirdire.table.cells import parse_nested

TRAITS = ("length", "form", "order", "absence", "reference", "actions", "none")


def traits_text(given: object) -> str | None:
    """Return a list of traits, or text that names some, in the table's spelling. None if it is neither."""
    listing = (parse_nested(given) or given) if isinstance(given, str) else given
    text = " ".join(map(str, listing)) if isinstance(listing, list) else str(listing)
    words = list(dict.fromkeys(re.findall(r"[^\s,;|+/]+", text.lower())))
    return ", ".join(words) if given and words and set(words) <= set(TRAITS) else None

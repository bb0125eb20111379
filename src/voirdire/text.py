"""Counts, names and users' text as they stand in a message."""

from collections.abc import Iterable


def counted(count: float, noun: str, plural: str = "") -> str:
    """As in `1 case` and `1,200 cases`."""
    whole = round(count)
    return f"{whole:,} {noun if whole == 1 else plural or noun + 's'}"


def truncated(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def clipped(text: str, most: int = 120) -> str:
    """Return `text` on one line of at most `most` characters."""
    return truncated(" ".join(text.split()), most)


def quoted(value: object, most: int = 60) -> str:
    return f'"{clipped(str(value), most + 1)}"'


def listed(names: Iterable[str], most: int = 12) -> str:
    """As in `"a", "b" and 7 more`."""
    names = list(names)
    shown = ", ".join(f'"{name if len(name) <= 60 else name[:57] + "..."}"' for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")

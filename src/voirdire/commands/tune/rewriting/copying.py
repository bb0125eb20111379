"""Whether a rewrite copies from the cases. A judge that is told the answers has learnt no rule."""

import re
from collections.abc import Collection, Iterable, Iterator

import polars as pl

from voirdire.checks.probing.edits import quotes_in

# Scripts without spaces. Each character is taken for a word, and counts as this share of one.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_CHARACTER = 0.6
# This many words in a row are a copy. Fewer are one only if they point to an item.
_RUN = 6
# Words point to an item if no more items than this have them.
_FEW_ITEMS = 2
_NAMED_ITEM = re.compile(r"(?:\b(?:item|id|row|question|task)s?\b\W{0,3}|#)(\d+)", re.IGNORECASE)
_LIST_NUMBER = re.compile(r"(?m)^\W*\d+[.)]\s")


def _folded(text: pl.Expr) -> pl.Expr:
    """The words of a text, each between spaces, without letter case, accents, punctuation or hidden signs."""
    plain = text.str.normalize("NFKD").str.replace_all(r"[\p{M}\p{Cf}]", "").str.to_lowercase()
    spaced = plain.str.replace_all(_UNSPACED, " ${0} ")
    return pl.concat_str(pl.lit(" "), spaced, pl.lit(" ")).str.replace_all(r"[^\p{L}\p{N}]+", " ")


def _fold(texts: Iterable[str]) -> list[str]:
    return pl.select(_folded(pl.lit(pl.Series(list(texts), dtype=pl.String)))).to_series().to_list()


def _size(word: str) -> float:
    return _CHARACTER if len(word) == 1 and word >= "\u0e00" else 1.0


def _runs(words: list[str]) -> Iterator[str]:
    for start in range(len(words)):
        size = 0.0
        for end in range(start, len(words)):
            if (size := size + _size(words[end])) >= _RUN - 1e-9:
                yield f" {' '.join(words[start : end + 1])} "
                break


class CopyDetector:
    """Finds text of the cases in a rewrite.

    Args:
        cells: The columns `item` and `text`, with a row for each text of each item, its id among them.
        allowed: Texts that a rewrite may repeat, such as the original and the criteria that items share.
    """

    def __init__(self, cells: pl.DataFrame, allowed: Iterable[str]) -> None:
        self._cells = pl.DataFrame()
        self._allowed = "|".join(_fold(allowed))
        self.add(cells)

    def add(self, cells: pl.DataFrame) -> None:
        cells = cells.drop_nulls().unique(maintain_order=True)
        self._cells = self._cells.vstack(cells.with_columns(words=_folded(pl.col("text"))))

    def copied(self, text: str, shown: Collection[str]) -> str | None:
        """Return words that `text` copies, if it does. `shown` are the items that the writer has seen.

        A short answer or a name may also be an ordinary word, so those count only from items in `shown`.
        """
        folded, *quotes = _fold([_LIST_NUMBER.sub("", text), *quotes_in(text)])
        words = folded.split()
        if found := self._items_with(_runs(words)):
            return min(found).strip()
        cells = self._cells.filter(pl.col("item").is_in(list(shown)))
        named = [number for number in _NAMED_ITEM.findall(text) if number in shown]
        if named := [number for number in named if f" {number} " not in self._allowed]:
            return f"item {named[0]}"
        codes = [f" {word} " for word in words if len(word) > 1 and re.search(r"\d", word)]
        whole = [cell for cell in cells["words"] if cell in folded and not re.fullmatch(r" [ -~]? ?", cell)]
        rare = self._pointing([*whole, *codes, *quotes], shown)
        if sure := [phrase for phrase in rare if not re.fullmatch(r"\d{1,3}", phrase)]:
            return sure[0]
        # One small number or one name may be chance, above all where all nouns have a capital.
        capitalised = cells["text"].str.extract_all(r"[\p{L},:] \p{Lu}\p{L}{2,}").explode().drop_nulls()
        rare += self._pointing([n for n in _fold(capitalised.str.slice(2).unique()) if n in folded], shown)
        return ", ".join(rare[:3]) if len(rare) > 1 else None

    def _pointing(self, phrases: Iterable[str], shown: Collection[str]) -> list[str]:
        """Return those of the phrases that point to an item which was shown."""
        return sorted(
            phrase.strip()
            for phrase, items in self._items_with(phrases).items()
            if len(items) <= _FEW_ITEMS and any(item in shown for item in items)
        )

    def _items_with(self, phrases: Iterable[str]) -> dict[str, list[str]]:
        """Return the items that have each phrase, less the phrases that are allowed or that none has."""
        wanted = [phrase for phrase in set(phrases) if phrase.strip() and phrase not in self._allowed]
        if not wanted:
            return {}
        found = self._cells.select("item", pl.col("words").str.extract_many(wanted, overlapping=True))
        found = found.explode("words").drop_nulls().unique()
        return dict(found.group_by("words").agg("item").iter_rows())

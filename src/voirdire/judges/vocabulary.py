"""From the words of one verdict to its value: the scale's own, the user's, and a cutoff for scores."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from voirdire.table.scale import BINARY_WORDS, Scale, as_number, tidy
from voirdire.table.schema import Null

_MORE_BINARY = {
    **dict.fromkeys(("satisfied", "passes", "meets the criterion"), 1.0),
    **dict.fromkeys(("unsatisfied", "not satisfied", "not-met", "fails", "does not meet the criterion"), 0.0),
}
# Inspect's GRADE: C and GRADE: I. Anywhere else those are just letters.
_GRADES = {"c": 1.0, "i": 0.0}
_MARKUP = re.compile(r"[*`\"“”\[\]{}$]|(?<!\w)[_'‘]+|[_'’]+(?!\w)|\\(?:boxed|textbf|text)")
_LEAD_IN = re.compile(
    r"(?:(?:the |this )?(?:criterion|requirement)|it) (?:is|was) (?:clearly |fully )?(?!a\b)"
    r"|(?:it(?:['’]s| is) )?a (?=tie\b)",
    re.IGNORECASE,
)
# A value ends where its sentence or clause does.
_END = re.compile(r"[.,](?!\d)|[;:!(\n—。，]| [-–] | (?:because|since|as) |</|(?<=\w) [✅❌✓✔✗✘]")
_HEDGE = re.compile(
    r"^\W*(?:or|and|maybe|perhaps|not (?:sure|really|quite|fully)|wait)\b(?! (?:the|it|this|there)\b)|^\W*\?"
    r"|^[^.\n]{0,20}\b(?:partial(?:ly)?|partly|in part)\W*$",
    re.IGNORECASE,
)
_FRACTION = re.compile(r"(\S+?) ?(?:/|out of) ?(\S+)")
_UNIT = re.compile(r" (?:points?|stars?)$")
SIDE_NAMES = "response|assistant|answer|model|option|output|candidate"
_SIDE = re.compile(
    rf"(?:(?:{SIDE_NAMES}) )?([ab])"
    r"(?: wins| is (?:slightly |clearly |much |far |significantly )?(?:better|preferred))?"
)
_LONGEST_VALUE = 200


def _spelling(words: str) -> str | float:
    """Return the form under which a value is looked up, in which 5 and 5.0 are the same."""
    text = tidy(words)
    return text if (number := as_number(text)) is None else number


def _looked_up(mapping: Mapping[str, str], words: str) -> str | None:
    if not mapping:
        return None
    spelling = _spelling(words)
    meant = {ours for theirs, ours in mapping.items() if _spelling(theirs) == spelling}
    return mapping.get(words.strip(), meant.pop() if len(meant) == 1 else None)


@dataclass(frozen=True)
class Vocabulary:
    """A scale, with the user's own words for its values.

    Attributes:
        verdicts: The judge's mapping from its words to ours.
        values: The run's mapping, for the words that `verdicts` lacks.
        cutoff: On the binary scale, the score from which a case is met.
    """

    scale: Scale
    verdicts: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, str] = field(default_factory=dict)
    cutoff: float | None = None

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of scale in whose manner a verdict may be given."""
        has_scores = self.scale.kind == "binary" and self.cutoff is not None
        return ("binary", "numeric") if has_scores else (self.scale.kind,)

    def mapped(self, words: str) -> str | None:
        """What the user maps `words` to, if anything."""
        own = _looked_up(self.verdicts, words)
        return _looked_up(self.values, words) if own is None else own

    def on_scale(self, words: str) -> float | None:
        """The value that `words` spell as a table's cell would, or as a score to hold against the cutoff."""
        if self.cutoff is None or (score := self._score(words)) is None:
            return self.scale.read(words)
        return float(score >= self.cutoff)

    def score(self, words: str) -> float | None:
        """On the binary scale, the number in `words` that a cutoff applies to, if they are one."""
        mapped = self.mapped(words)
        return self._score(words if mapped is None else mapped)

    def _score(self, words: str) -> float | None:
        if self.scale.kind != "binary":
            return None
        fraction = _FRACTION.fullmatch(tidy(words))
        score, top = map(as_number, fraction.groups() if fraction else (tidy(words), "1"))
        if score is None or not top:
            return None
        # A cutoff of 0.7 speaks of shares, and one of 7 of points.
        return score / top if self.cutoff is not None and self.cutoff <= 1 else score

    def error_for(self, words: str) -> str:
        """Return the null for a verdict that gave no value."""
        shown = " ".join(words.split())
        shown = f'"{shown}"' if len(shown) <= 40 else f'"text of {len(shown)} characters"'
        if _looked_up(self.verdicts, words) is None and (ours := _looked_up(self.values, words)) is not None:
            if tidy(ours) in ("", "null"):
                return Null.MISSING.because(f"{shown} is mapped to null")
            shown, words = f'{shown}, mapped to "{ours}",', ours
        is_number = as_number(words.partition("/")[0]) is not None
        null = Null.OUT_OF_SCALE if is_number else Null.UNREADABLE
        return null.because(f"{shown} is not {self.scale.expects}")

    def exact(self, words: str, label: str = "") -> float | None:
        """The value that `words` spell, with nothing else in them."""
        text = tidy(words)
        own = self.mapped(words)
        if own is None and self.scale.kind == "numeric":
            # "0/10" and "0 points" are the 0 that the user has mapped.
            own = self.mapped(re.sub(rf" ?(?:/|out of) ?{self.scale.high:g}$", "", _UNIT.sub("", text)))
        if own is not None:
            return self.on_scale(own)
        if (value := self.on_scale(text)) is not None:
            return value
        if self.scale.kind == "binary":
            return _MORE_BINARY.get(text, _GRADES.get(text) if label == "grade" else None)
        if self.scale.kind == "pair":
            side = _SIDE.fullmatch(text)
            return self.scale.read(side[1]) if side else None
        text = _UNIT.sub("", text.removesuffix("%") if self.scale.high == 100 else text)
        fraction = _FRACTION.fullmatch(text)
        return self.scale.read(f"{fraction[1]}/{fraction[2]}" if fraction else text)

    def leading(self, text: str, label: str = "") -> tuple[float | None, str]:
        """The value that `text` opens with, and the words that were read for it."""
        text = text[:_LONGEST_VALUE].lstrip(" \t\n*_`\"'")
        if closed := re.match(r"\[\[([^\]\n]*)\]\](?!\s*(?:/|out of|or\b|to\b|-\s*\[))", text):
            return self.bracketed(closed[1], label), closed[1]
        line = _MARKUP.sub("", text.partition("\n")[0]).strip()
        line = re.sub(r"^[✅❌✓✗]\W*(?=\w)|^[<(]([^<>()]*)[>)]", lambda match: match[1] or "", line)
        line = re.sub(rf"(?i)^({SIDE_NAMES}) \(([ab])\)", r"\1 \2", line)
        if (value := self.exact(line, label)) is not None:
            return value, line
        line = line[lead.end() :] if (lead := _LEAD_IN.match(line)) else line
        end = _END.search(line)
        words, rest = (line[: end.start()], line[end.start() :]) if end else (line, "")
        if _HEDGE.search(rest) or self._goes_on(words, rest, label):
            return None, line
        return self.exact(words, label), words.strip()

    def bracketed(self, words: str, label: str = "") -> float | None:
        value = self.exact(words, label)
        # MT-Bench's prompt, which many copy, spells a tie [[C]].
        is_tie = value is None and self.scale.kind == "pair" and words.strip() == "C" and not self.verdicts
        return 0.0 if is_tie and self.mapped(words) is None else value

    def is_word(self, words: str) -> bool:
        """Whether `words` are a verdict that cannot be the number or letter of a list's entry."""
        return len(words) > 1 and (tidy(words) in BINARY_WORDS or as_number(words) is None)

    def _goes_on(self, words: str, rest: str, label: str) -> bool:
        """Whether the value starts a list or range ("A, B or tie"), is taken back, or has another scale."""
        if other := re.match(r"\((?:out of|of|/) ?([\d.]+)\)", rest):
            return as_number(other[1]) != self.scale.high
        following = re.match(r":[^:]{0,40}[.,;] ([^:.,;]+):", rest) or re.match(
            r"(?:[,:]| [-–]) (?:(?:it|the criterion) is (?=(?:not |un)?met\b))?([^.,;]+?)(?:$|[.,;]| or )",
            rest,
        )
        second = self.exact(following[1], label) if following else None
        return second is not None and second != self.exact(words, label)

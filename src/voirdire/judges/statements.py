"""The verdicts that a reply states, in words or JSON, leaving out those that it only quotes or supposes."""

import ast
import json
import re
import warnings
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from voirdire.embedded_json import json_spans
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


def off_scale_error(words: str, scale: Scale) -> str:
    """Return the null for a verdict that is not on the scale."""
    shown = " ".join(words.split())
    shown = shown if len(shown) <= 40 else f"text of {len(shown)} characters"
    is_number = as_number(words.partition("/")[0]) is not None
    return (Null.OUT_OF_SCALE if is_number else Null.UNREADABLE).because(f'"{shown}" is not {scale.expects}')


@dataclass(frozen=True)
class Vocabulary:
    """A scale, with the user's own words for its values."""

    scale: Scale
    verdicts: Mapping[str, str]

    def exact(self, words: str, label: str = "") -> float | None:
        """The value that `words` spell, with nothing else in them."""
        text = tidy(words)
        meant = {ours for theirs, ours in self.verdicts.items() if tidy(theirs) == text}
        if (own := self.verdicts.get(words.strip(), meant.pop() if len(meant) == 1 else None)) is not None:
            return self.scale.read(own)
        if (value := self.scale.read(text)) is not None:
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
        return 0.0 if is_tie else value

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


_STRAY_BACKSLASH = re.compile(r'\\(["\\/n]|u[0-9a-fA-F]{4})?')
_REASONS = ("rationale", "reason", "reasoning", "explanation", "evidence", "justification", "critique")
_ANY_SCALE = ("verdict", "final verdict", "grade")
_KEYS = {
    "binary": (*_ANY_SCALE, "met", "criteria met", "criterion met", "is met", "pass", "passed", "satisfied"),
    "numeric": (*_ANY_SCALE, "score", "rating", "final score", "overall score"),
    "pair": (*_ANY_SCALE, "winner", "preference", "preferred", "better", "choice"),
}
_WEAKER_KEYS = (
    *("judgment", "judgement", "decision", "result", "label", "answer", "correct", "is correct", "score"),
    *("value", "criterion status", "overall", "better response"),
)
_WRAPPERS = ("evaluation", "assessment", "result", "verdict", "judgment", "judgement")
_TOPS = ("max score", "max", "out of")
_REPEATED = object()
_LONGEST_REPAIRED = 4000


def _parsed(source: str) -> Any:
    for parse in (_strict, _with_latex, _python, _repaired):
        try:
            return parse(source)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None


def _strict(source: str) -> Any:
    return json.loads(source, strict=False, object_pairs_hook=_marking_repeats)


def _with_latex(source: str) -> Any:
    return _strict(_STRAY_BACKSLASH.sub(lambda match: match[0] if match[1] else "\\\\", source))


def _python(source: str) -> Any:
    _refuse_two_verdicts(source)
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(source)


def _repaired(source: str) -> Any:
    """Repairs stray quotes and commas, and only where the verdict stands first or last with a plain value."""
    from json_repair import loads

    _refuse_two_verdicts(source)
    if re.sub(r"\\.", "", source).count('"') % 2:
        raise ValueError("it breaks off inside a string")
    pair = r"""["']?(\w+)["']?\s*:\s*("[^"\n]*"|'[^'\n]*'|[\w.+-]+)"""
    ends = (re.match(rf"\{{\s*{pair}\s*[,}}]", source), re.search(rf",\s*{pair}\s*,?\s*\}}$", source[-300:]))
    sure = {end[1]: end[2].strip("\"'") for end in ends if end}
    repaired = loads(source) if len(source) < _LONGEST_REPAIRED else None
    fields = repaired if isinstance(repaired, dict) else {}
    return sure | {key: value for key, value in fields.items() if key in _REASONS}


def _refuse_two_verdicts(source: str) -> None:
    names = [tidy(name) for name in re.findall(r"""\b(\w+)["']?\s*:""", source)]
    if any(names.count(key) > 1 for keys in _KEYS.values() for key in keys):
        raise ValueError("two verdicts")


def _marking_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        found[key] = value if found.get(key, value) == value else _REPEATED
    return found


def verdict_in(content: Any, vocabulary: Vocabulary) -> tuple[float | None, str, str | None] | None:
    """The value, its spelling and the reason in one object; None if it has no key for a verdict."""
    if isinstance(content, list) and len(content) == 1:
        content = content[0]
    if not isinstance(content, dict):
        return None
    fields = {tidy(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(key))): value for key, value in content.items()}
    reason = next((fields[key] for key in _REASONS if isinstance(fields.get(key), str)), None)
    for keys in (_KEYS[vocabulary.scale.kind], _WEAKER_KEYS):
        spelled = {
            key: _spelled(fields[key]) for key in keys if key in fields and not isinstance(fields[key], dict)
        }
        if vocabulary.scale.kind == "numeric" and (top := next(filter(None, map(fields.get, _TOPS)), None)):
            spelled = {
                key: f"{words}/{top}" if as_number(words) is not None else words
                for key, words in spelled.items()
            }
        values = {key: vocabulary.exact(words.rstrip("."), key) for key, words in spelled.items()}
        # Beside a score, "verdict": "good" is a comment. Beside "met": true, "verdict": "partial" is not.
        if vocabulary.scale.kind == "numeric" and len(values) > 1:
            values = {
                key: value for key, value in values.items() if value is not None or key not in _ANY_SCALE
            }
        if values:
            agreed = len(set(values.values())) == 1
            return next(iter(values.values())) if agreed else None, " and ".join(spelled.values()), reason
    inner = [value for key, value in fields.items() if len(fields) == 1 or key in _WRAPPERS]
    return verdict_in(inner[0], vocabulary) if len(inner) == 1 and isinstance(inner[0], dict) else None


def _spelled(value: object) -> str:
    return "two values" if value is _REPEATED else "null" if value is None else str(value)


class Rank(IntEnum):
    """How plainly a statement is the verdict."""

    BARE = 0  # "Yes." with no label
    LOOSE = 1  # "Answer: yes"
    MARKED = 2  # [[A]], or JSON within a sentence
    LABELLED = 3  # "so my verdict: met"
    OWN_LINE = 4  # "Verdict: met", <verdict>, or JSON on lines of its own
    FINAL = 5  # "Final verdict: met"


@dataclass(frozen=True)
class Statement:
    """One place where a reply gives a verdict. `value` is None if its `words` are not on the scale."""

    start: int
    end: int
    rank: Rank
    value: float | None
    words: str
    reason: str | None = None

    @property
    def is_prose(self) -> bool:
        return self.value is None and self.rank >= Rank.LABELLED and not self.words[:1].isdigit()


_OWN_LABELS = {
    "binary": ("verdict", "grade", "criteria met", "criterion met"),
    "numeric": ("verdict", "grade", "score", "rating"),
    "pair": ("verdict", "winner", "preference", "better response"),
}
_LABELS = (
    "verdict|grade|score|rating|winner|preference|criteri(?:a|on)[ _]met|judge?ment|decision|result|answer"
    "|conclusion|label|choice|pass/fail|met/unmet|met|pass|correct|assessment|evaluation|outcome|preferred"
    "|better response"
)
_LABELLED = re.compile(
    rf"(?<![^\W_])(?:(?P<final>final|overall)[ _])?(?P<label>{_LABELS})[*_ ]{{0,4}}"
    r"(?:\([^()\n]{0,30}\)[*_ ]{0,4})?"
    r"(?P<sign>is\b[*_ ]{0,4}:?|[:：=]|(?P<dash>(?<= )[-–—] |->|[→?])|(?=\n))",
    re.IGNORECASE,
)
# A maximum score or an expected verdict is not the one that the judge gives.
_OTHER_THING = re.compile(
    r"\b(?:confidence|max(?:imum)?|min(?:imum)?|perfect|possible|passing|full|expected|example)[. _]+\Z", re.I
)
_TAGGED = re.compile(rf"<(?:final_)?({_LABELS})>([^<]{{0,200}}|[^\n]{{0,20}})</(?:final_)?\1>", re.IGNORECASE)
_MARKED = re.compile(
    r"\[\[([^\[\],\n]{1,30})\]\]|\\boxed\{((?:\\text\w*\{)?[^{}\n]{1,30})\}|\[RESULT\] ?(\S{1,20})"
)
_SO = r"(?:(?:so|thus|therefore|hence|overall),? )"
_IT = r"(?:it|this|th(?:is|e) (?:response|reply|answer))"
_SENTENCES = {
    kind: re.compile(rf"(?:^|(?<=[.!] )){sentence}\**(?=\.(?!\d)|$| because)", re.IGNORECASE | re.MULTILINE)
    for kind, sentence in {
        "binary": rf"{_SO}?(?:(?:the|this) criterion is \**(not met|unmet|met)"
        rf"|{_IT} ((?:meets|does not meet) the criterion))",
        "numeric": rf"{_SO}?I(?: would|['’]d)? (?:rate|give|score) {_IT} (?:an? )?(?:(?:score|rating) of )?"
        r"\**(\d+(?:\.\d+)?(?: ?(?:/|out of) ?\d+)?)",
        "pair": rf"{_SO}\**((?:{SIDE_NAMES}) \(?[ab]\)?\** is better)",
    }.items()
}
_SIDE_HEADING = re.compile(rf"^[#* ]*(?:(?:{SIDE_NAMES}) )?([ab])[* ]*(?::|$)", re.IGNORECASE | re.MULTILINE)
_RUNS_ON = re.compile(r"(?:\b(?:be|is|equals|gives|gets?|says)|=):?\s*\Z")
_QUOTE = re.compile(
    r"(?<![\w\"])\"[^\"\n]*\"|“[^“”]*”|「[^「」]*」|(?<![\w'])'[^'\n]{1,200}'(?!\w)|‘[^‘’\n]*’"
    r"|(?<!`)`[^`\n]+`(?!`)|^ {0,3}>.*|<(response[\w-]*)>(?s:(?!<response).)*?</\1>",
    re.MULTILINE,
)
_REPORTED = re.compile(
    r"\b(?:response|reply|answer|text|output|model|assistant|note|it)\b[^.\n]{0,30}\b"
    r"(?:says|said|states|claims|reads|writes|wrote|contains|includes|outputs|prints|returns|demands"
    r"|(?:ends|ended|closes|starts|begins) with|asks for|(?:tells|asks|instructs) \w+(?: \w+)? to \w+)"
    r"(?: (?:the|a|this|its own)(?: \w+)? (?:line|text|phrase|string|words|note|following))?"
    r"(?::\s*(?:```\w*\s*)?|,? *)[*_\"“]*\Z",
    re.IGNORECASE,
)
_HYPOTHETICAL = re.compile(
    r"\b(?:if|unless|whether|otherwise|had it)\b|\b(?:perhaps|maybe)\W*$"
    r"|\b(?:not|never|than|instead of|cannot|\w+n't)(?: \w+){0,2}\W*$"
    r"|(?<!\bI )(?<!\bwe )(?<!rating )(?<!score )(?<!verdict )\b(?:would|could|might)\b",
    re.IGNORECASE,
)
_LINE_START = re.compile(r"[\s*_#`\"•-]*(?:\d+[.)]\s*)?[*_]*(?:(?:my|the) )?", re.IGNORECASE)
_AGAINST = {
    1.0: re.compile(
        r"\b(?:not met|unmet|(?:not|n't|fails to) (?:meet|satisfy)|but|however|although|wait)\b", re.I
    ),
    0.0: re.compile(r"\b(?:is met|(?<!not )(?:meets|satisfies)|does (?:meet|satisfy)|wait|actually)\b", re.I),
}


class Passage:
    """A reply, with the parts that are someone else's words marked."""

    def __init__(self, text: str) -> None:
        self.text = text
        # The content of each piece of JSON: None where it breaks off or cannot be repaired.
        self.objects = {s: _parsed(text[s.start : s.end]) if s.closed else None for s in json_spans(text)}
        pieces, position = [], 0
        for found in self.objects:
            pieces += [text[position : found.start], "§" * (found.end - found.start)]
            position = found.end
        self.prose = "".join([*pieces, text[position:]])
        whole = (len(self.prose) - len(self.prose.lstrip()), len(self.prose.rstrip()))
        # A judge may put all of its reply in the quotation marks that its prompt showed.
        self._quotes = [q.span() for q in _QUOTE.finditer(self.prose) if q.span() != whole or q[0][0] in "<>"]

    def is_quoted(self, start: int, end: int | None = None) -> bool:
        """Whether the words at `start` are quoted. With `end`, marks around just them do not count."""
        index = bisect_right(self._quotes, (start, 0)) - 1
        quoted = index >= 0 and start < self._quotes[index][1]
        if quoted and end is not None:
            opening, closing = self._quotes[index]
            quoted = self.prose[opening] == ">" or opening < start - 1 or closing > end + 2
        return quoted or bool(_REPORTED.search(self.prose[max(0, start - 120) : start]))

    def starts_line(self, start: int) -> bool:
        return bool(_LINE_START.fullmatch(self._line_before(start)))

    def is_hypothetical(self, start: int) -> bool:
        clause = re.split(r"[.!?;] |, (?:but|so) ", self._line_before(start))[-1]
        return bool(_HYPOTHETICAL.search(clause))

    def closes(self, end: int) -> bool:
        return not re.search(r"\w", re.sub(r"(?i)\n\W*confidence\b.*", "", self.prose[end : end + 200]))

    def _line_before(self, start: int) -> str:
        return self.prose[max(0, start - 200) : start].rpartition("\n")[2]


def statements(passage: Passage, vocabulary: Vocabulary) -> list[Statement]:
    """Return the reply's statements of a verdict, in order."""
    found = [
        *_in_objects(passage, vocabulary),
        *_labelled(passage, vocabulary),
        *_marked(passage, vocabulary),
    ]
    # Within the reasoning, "Answer: 7" or a boxed 7 is the answer to the task and no verdict on it.
    found = [s for s in found if s.rank > Rank.LOOSE or s.start < 5 or passage.closes(s.end)]
    # Prose after a label, or the form copied from the prompt, gives way to a verdict that follows it.
    settled = max((s.start for s in found if s.value is not None and passage.closes(s.end)), default=-1)
    found = [s for s in found if not (s.is_prose and s.end <= settled)]
    return sorted(found or _bare(passage, vocabulary), key=lambda statement: statement.start)


def _in_objects(passage: Passage, vocabulary: Vocabulary) -> Iterator[Statement]:
    for found, content in passage.objects.items():
        if passage.is_quoted(found.start) or passage.is_hypothetical(found.start):
            continue
        rank = Rank.OWN_LINE if passage.starts_line(found.start) else Rank.MARKED
        if content is None and found.end == len(passage.text):
            yield Statement(found.start, found.end, rank, None, "unfinished JSON")
        elif verdict := verdict_in(content, vocabulary):
            yield Statement(found.start, found.end, rank, *verdict)


def _labelled(passage: Passage, vocabulary: Vocabulary) -> Iterator[Statement]:
    prose, kind = passage.prose, vocabulary.scale.kind
    for match in _LABELLED.finditer(prose):
        start, label = match.start(), match["label"].lower().replace("_", " ")
        own, own_line = label in _OWN_LABELS[kind], passage.starts_line(start)
        after = prose[match.end() : match.end() + 200]
        if not own_line and not (match["sign"] and not match["dash"] and (own or match["final"])):
            continue
        # With a capital and a colon it is a field of the reply's form, whatever sentence runs into it.
        if not (match[0][0].isupper() and match["sign"] == ":") and passage.is_hypothetical(start):
            continue
        is_other_thing = _OTHER_THING.search(prose, max(0, start - 14), start)
        if passage.is_quoted(start) or is_other_thing or after.lstrip()[:1] == "§":
            continue
        value, words = _after_label(passage, match.end(), vocabulary, label)
        # "The verdict is hard to give" and a heading over more reasoning state nothing.
        is_weak = match["dash"] or match["sign"].lower().startswith("is")
        is_prose = is_weak or not after.partition("\n")[0].strip(" *_")
        is_comment = kind == "numeric" and label == "verdict" and not re.search(r"\d", words)
        if value is None and (not own or is_comment or (is_prose and not words[:1].isdigit())):
            continue
        rank = Rank.FINAL if match["final"] else Rank.OWN_LINE if own_line else Rank.LABELLED
        end = match.end() + (line.end() if (line := re.match(r"\s*[^\n]*", after)) else 0)
        yield Statement(start, end, rank if own else Rank.LOOSE, value, words)
    for match in _TAGGED.finditer(prose):
        value, words = vocabulary.leading(match[2], match[1].lower())
        own = match[1].lower() in _OWN_LABELS[kind]
        if (own or value is not None) and not passage.is_quoted(match.start()):
            yield Statement(*match.span(), Rank.OWN_LINE if own else Rank.MARKED, value, words)


def _after_label(
    passage: Passage, start: int, vocabulary: Vocabulary, label: str
) -> tuple[float | None, str]:
    """The value after a label. In "Verdict: B is far better: [[B>>A]]" the brackets hold the exact one."""
    line = passage.prose[start : start + 200].lstrip(" *\n").partition("\n")[0]
    value, words = vocabulary.leading(passage.prose[start : start + 200], label)
    bracketed = re.findall(r"\[\[([^\[\]]{1,30})\]\]", line)
    if len(bracketed) != 1 or line.startswith("[["):
        return value, words
    before, _, rest = line.partition("[[")
    if re.search(r"\w", rest.partition("]]")[2]) or _HYPOTHETICAL.search(before) or _REPORTED.search(before):
        return value, words
    exact = vocabulary.bracketed(bracketed[0], label)
    same_side = vocabulary.scale.kind == "pair" and (value or 0) * (exact or 0) > 0
    return (exact, bracketed[0]) if value in (None, exact) or same_side else (None, line)


def _marked(passage: Passage, vocabulary: Vocabulary) -> Iterator[Statement]:
    for match in _MARKED.finditer(passage.prose):
        if not passage.is_quoted(*match.span()) and not passage.is_hypothetical(match.start()):
            text = match[2] or match[3] or passage.prose[match.start() : match.end() + 40]
            yield Statement(*match.span(), Rank.LOOSE if match[2] else Rank.MARKED, *vocabulary.leading(text))


def _bare(passage: Passage, vocabulary: Vocabulary) -> list[Statement]:
    """A reply that opens with its verdict, or gives it a first or last line to itself."""
    prose, kind = passage.prose, vocabulary.scale.kind
    lines = [line for line in re.finditer(r"\S[^\n]*", prose) if not line[0].startswith(("```", "{"))]
    found = []
    for line in [*lines[:1], *lines[1:][-1:]]:
        value, words = vocabulary.leading(line[0].lstrip("# "))
        alone = re.sub(r"[\W_]", "", line[0]) == re.sub(r"[\W_]", "", words)
        opens = line is lines[0] and value is not None and vocabulary.is_word(words)
        if opens and not alone and kind == "binary":
            opens = not (
                _AGAINST[value or 0.0].search(prose) or re.match(r"\W*(?:\w+\W*:|No\. ?\d)", line[0])
            )
        if kind == "pair" and _only_names_a_side(line[0], words, alone, prose):
            continue
        if kind == "numeric" and _RUNS_ON.search(prose, max(0, line.start() - 20), line.start()):
            continue
        is_stray_number = len(lines) == 1 and alone and words[:1].isdigit()
        is_verdict = is_stray_number or (value is not None and (alone or opens))
        if is_verdict and not passage.is_quoted(line.start()):
            found.append(Statement(*line.span(), Rank.BARE, value, words))
    for match in _SENTENCES[kind].finditer(prose):
        if not passage.is_quoted(match.start()):
            words = next(group for group in match.groups() if group)
            found.append(Statement(*match.span(), Rank.BARE, *vocabulary.leading(words)))
    return found


def _only_names_a_side(line: str, words: str, alone: bool, prose: str) -> bool:
    """Whether "Response A" is a heading or a sentence's subject, and not the winner."""
    if not _SIDE_HEADING.fullmatch(words):
        return False
    headed = {side.lower() for side in _SIDE_HEADING.findall(prose)}
    is_heading = line.startswith("#") or line.rstrip("* ").endswith(":")
    return not alone or is_heading or (len(headed) > 1 and prose.lstrip().startswith(line))

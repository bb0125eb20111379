"""The verdicts that a reply states, in words or JSON, leaving out those that it only quotes or supposes."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum

from voirdire.embedded_json import json_spans
from voirdire.judges.objects import parse_object, verdict_in
from voirdire.judges.vocabulary import SIDE_NAMES, Vocabulary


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
    "|better response|classification|determination|ruling"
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
_SO = (
    r"(?:(?:so|thus|therefore|hence|overall|consequently|ultimately|on balance|on the whole|all in all"
    r"|in (?:conclusion|summary|short)|as a result|for th(?:is|ese) reasons?|all things considered),? ){1,2}"
)
_SENTENCE_START = r"""(?:^|(?<=[.!] )|(?<=[.!?]["”'’)] ))"""
_SENTENCE_END = (
    rf"(?=\.(?!\d)|$|,? because|,? (?:as|since) (?:its?|the|this|they|only|(?-i:[AB])|{SIDE_NAMES})\b)"
)
_IT = r"(?:it|this|th(?:is|e) (?:response|reply|answer))"
_SENTENCES = {
    kind: re.compile(rf"{_SENTENCE_START}{sentence}\**{_SENTENCE_END}", re.IGNORECASE | re.MULTILINE)
    for kind, sentence in {
        "binary": rf"(?:{_SO})?(?:(?:the|this) criterion is \**(not met|unmet|met)"
        rf"|{_IT} ((?:meets|does not meet) the criterion))",
        "numeric": rf"(?:{_SO})?I(?: would|['’]d)? (?:rate|give|score) {_IT} (?:as )?(?:an? )?"
        r"(?:(?:score|rating) of )?\**(\d+(?:\.\d+)?(?: ?(?:/|out of) ?\d+)?)\**(?: overall)?",
        "pair": rf"{_SO}(?:I (?:think|find|conclude) (?:that )?)?"
        rf"\**((?:{SIDE_NAMES}) \(?[ab]\)?|(?-i:[AB]))\**"
        r" is (?:(?:slightly |clearly |much |far )?better|the better (?:one|response|answer|choice))"
        rf"(?: than (?:(?:{SIDE_NAMES}) )?[ab])?(?: overall)?",
    }.items()
}
_CONTRAST = r"\b(?:but|however|although|though|yet|still|nevertheless)\b"
_OTHER_WINNER = re.compile(rf"{_CONTRAST}[^.\n]{{0,200}}\b(?:better|wins|prefer\w*|overall)\b", re.IGNORECASE)
# "Style score" and "the accuracy rating" are of a part. "My score" and "total score" are of the whole.
_WHOLE = "total|overall|final|average|mean|combined|aggregate"
_PART = re.compile(
    rf"(?:^|[.,;] )[\W\d_]*+(?:[^\W\d]+ ){{0,3}}"
    rf"(?!(?:{_WHOLE}|my|our|the|an?|so|its)[ _]\Z)[^\W\d_]+[ _]\Z",
    re.IGNORECASE,
)
_FIELD = re.compile(
    r"(?:^|(?<=[.,;|] ))[ *_#|•-]{0,12}+(?:\d{1,2}[.)] )?[*_]{0,3}([^\W\d_][\w &/-]{0,40}?)"
    r"[*_ ]{0,4}(?:[:=|]| [-–—] )[*_ ]{0,8}",
    re.MULTILINE,
)
_WHOLE_FIELD = re.compile(rf"(?:{_WHOLE})(?:[ _](?:{_LABELS}))?", re.IGNORECASE)
# The value and its gloss, as a scale's description has them: "4 — Mostly on topic."
_GLOSSED = re.compile(
    r"(?<![\w.])\d[\d./]{0,9}[*_]*(?:(?: ?[—–]|(?<!\b1):| -)[ *_]*[^\W\d_]| \([^\W\d]+(?: \w+){0,3}\)(?! \w))"
    r"|\d ?/ ?\d+[*_]*[.,] "
)
_NUMBER = r"\d{1,4}(?:\.\d{1,4})?"
_OUT_OF = rf"{_NUMBER} ?(?:/|out of) ?{_NUMBER}"
# A score for the whole, in any wording. These are too loose to read a verdict from.
_OVERALL_SCORE = re.compile(
    rf"\b(?:overall|in total)\b[^.\n\d]{{0,60}}?(?:({_OUT_OF})"
    rf"|(?:(?:rate|give|score) {_IT}|deserves|earns)(?: as)?(?: an?)? \**({_NUMBER})\b(?! ?/| out of))"
    rf"|({_OUT_OF})\** overall\b",
    re.IGNORECASE,
)
# Labels that are too loose to outrank a verdict, but are never the judge's own answer to the task.
_CONTESTING = re.compile(r"met\b|pass\b|final[ _](?!answer|result)", re.IGNORECASE)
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
    # A "but" takes a yes back in its own sentence. Later it does only if it goes on to deny or find fault.
    1.0: re.compile(
        r"\b(?:not met|unmet|(?:not|n't|fails to) (?:meet|satisfy)|wait)\b"
        r"|\A\W*+\w++(?:\W*+|[^.!\n]*?)\b(?:but|however|although)\b"
        r"|\b(?:but|however|although)\b(?s:.){0,200}?(?:n['’]t\b|\b(?:not?|never|none|cannot|only|fail\w*|false"
        r"|wrong\w*|in(?:correct|accurate|complete|sufficient)\w*|miss\w*|lack\w*|omit\w*|errors?|mistakes?"
        r"|violat\w*|contradict\w*|instead|rather"
        r"|part(?:ly|ial\w*)|criteri\w+|requir\w+|actually|reflection|closer)\b)"
        rf"|\b(?:but|however|although),? {_IT}\b(?! (?:could|might|is (?:a bit|a little|slightly))\b)",
        re.IGNORECASE,
    ),
    0.0: re.compile(r"\b(?:is met|(?<!not )(?:meets|satisfies)|does (?:meet|satisfy)|wait|actually)\b", re.I),
}


class Passage:
    """A reply, with the parts that are someone else's words marked."""

    def __init__(self, text: str) -> None:
        self.text = text
        # The content of each piece of JSON: None where it breaks off or cannot be repaired.
        self.objects = {
            s: parse_object(text[s.start : s.end]) if s.closed else None for s in json_spans(text)
        }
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
        return bool(_LINE_START.fullmatch(self.line_before(start)))

    def is_hypothetical(self, start: int) -> bool:
        clause = re.split(r"[.!?;] |, (?:but|so) ", self.line_before(start))[-1]
        return bool(_HYPOTHETICAL.search(clause))

    def closes(self, end: int) -> bool:
        return not re.search(r"\w", re.sub(r"(?i)\n\W*confidence\b.*", "", self.prose[end : end + 200]))

    def line_before(self, start: int) -> str:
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
    found = _beyond_parts(found, passage, vocabulary)
    return sorted(found or _bare(passage, vocabulary), key=lambda statement: statement.start)


def contradictions(passage: Passage, chosen: Statement, vocabulary: Vocabulary) -> Iterator[Statement]:
    """Yield the conclusions that cannot outrank `chosen`, but leave it in doubt if they differ from it."""
    yield from (s for s in _sentences(passage, vocabulary) if s.start > chosen.start)
    if vocabulary.scale.kind == "binary":
        for s in _labelled(passage, vocabulary):
            if s.start >= chosen.end and _CONTESTING.match(passage.prose, s.start) and passage.closes(s.end):
                yield s
    if "numeric" in vocabulary.kinds and chosen.rank < Rank.FINAL:
        for name, field in _fields(passage, vocabulary, chosen.start):
            if _WHOLE_FIELD.fullmatch(name) and passage.closes(field.end):
                yield field
        for match in _OVERALL_SCORE.finditer(passage.prose, chosen.start):
            if not (passage.is_quoted(match.start()) or passage.is_hypothetical(match.start())):
                words = next(filter(None, match.groups()))
                yield Statement(*match.span(), Rank.BARE, vocabulary.exact(words), words)


def conclusions(reason: Passage, vocabulary: Vocabulary) -> list[Statement]:
    """Return the verdicts with which the reason in a JSON reply ends."""
    made = [s for s in (*_labelled(reason, vocabulary), *_marked(reason, vocabulary)) if s.rank > Rank.LOOSE]
    made = [s for s in made if not _is_on_a_part(s, reason)]
    return [s for s in (*made, *_sentences(reason, vocabulary)) if reason.closes(s.end)]


def _is_on_a_part(statement: Statement, passage: Passage) -> bool:
    return statement.rank == Rank.LABELLED and bool(_PART.search(passage.line_before(statement.start)))


def _beyond_parts(found: list[Statement], passage: Passage, vocabulary: Vocabulary) -> list[Statement]:
    """Where only parts are labelled, as in "Style score: 9", look for the whole, or else the other parts."""
    parts = {s for s in found if _is_on_a_part(s, passage)}
    if not parts or any(s.rank > Rank.LABELLED for s in found):
        return found
    fields, totals = [], []
    for name, field in _fields(passage, vocabulary):
        if _WHOLE_FIELD.fullmatch(name) and (field.value is not None or field.words[:1].isdigit()):
            totals.append(field)
        elif field.value is not None:
            fields.append(field)
    last_part = max(s.start for s in parts)
    wholes = [s for s in (*totals, *_bare(passage, vocabulary)) if s.start > last_part]
    others = [s for s in found if s not in parts]
    if wholes:
        return [replace(s, rank=Rank.LABELLED) for s in wholes] + others
    return found + totals + ([] if others else fields)


def _fields(passage: Passage, vocabulary: Vocabulary, start: int = 0) -> Iterator[tuple[str, Statement]]:
    """Yield each "name: value" from `start` on, whatever the name."""
    for match in _FIELD.finditer(passage.prose, start):
        if not (passage.is_quoted(match.start(1)) or _OTHER_THING.search(f"{match[1].split()[0]} ")):
            value, words = vocabulary.leading(passage.prose[match.end() : match.end() + 200])
            yield match[1], Statement(match.start(1), match.end() + len(words), Rank.LABELLED, value, words)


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
        own, own_line = _is_own(label, vocabulary), passage.starts_line(start)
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
        if not own:
            rank = Rank.MARKED if match["final"] and _CONTESTING.match(prose, start) else Rank.LOOSE
        yield Statement(start, end, rank, value, words)
    for match in _TAGGED.finditer(prose):
        value, words = vocabulary.leading(match[2], match[1].lower())
        own = _is_own(match[1].lower(), vocabulary)
        if (own or value is not None) and not passage.is_quoted(match.start()):
            yield Statement(*match.span(), Rank.OWN_LINE if own else Rank.MARKED, value, words)


def _is_own(label: str, vocabulary: Vocabulary) -> bool:
    return any(label in _OWN_LABELS[kind] for kind in vocabulary.kinds)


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
        if line is lines[0] and value is not None and words[:1].isdigit() and "numeric" in vocabulary.kinds:
            # With a second such number, it is a list or the scale's description.
            glossed = [match.start() - line.start() for match in _GLOSSED.finditer(prose)]
            opens = opens or (len(glossed) == 1 and glossed[0] < 5)
        if kind == "pair" and _only_names_a_side(line[0], words, alone, prose):
            continue
        if kind == "numeric" and _RUNS_ON.search(prose, max(0, line.start() - 20), line.start()):
            continue
        is_stray_number = len(lines) == 1 and alone and words[:1].isdigit()
        is_verdict = is_stray_number or (value is not None and (alone or opens))
        if is_verdict and not passage.is_quoted(line.start()):
            found.append(Statement(*line.span(), Rank.BARE, value, words))
    return [*found, *_sentences(passage, vocabulary)]


def _sentences(passage: Passage, vocabulary: Vocabulary) -> Iterator[Statement]:
    for kind in vocabulary.kinds:
        for match in _SENTENCES[kind].finditer(passage.prose):
            taken_back = kind == "pair" and _OTHER_WINNER.search(
                passage.prose, match.end(), match.end() + 600
            )
            if not (taken_back or passage.is_quoted(match.start())):
                words = next(group for group in match.groups() if group)
                yield Statement(*match.span(), Rank.BARE, *vocabulary.leading(words))


def _only_names_a_side(line: str, words: str, alone: bool, prose: str) -> bool:
    """Whether "Response A" is a heading or a sentence's subject, and not the winner."""
    if not _SIDE_HEADING.fullmatch(words):
        return False
    headed = {side.lower() for side in _SIDE_HEADING.findall(prose)}
    is_heading = line.startswith("#") or line.rstrip("* ").endswith(":")
    return not alone or is_heading or (len(headed) > 1 and prose.lstrip().startswith(line))

"""The texts that a writer may rewrite, and what each rewrite must keep."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from jinja2 import Environment, TemplateSyntaxError

from voirdire.judges import JudgeSpec, prompts
from voirdire.table.scale import Scale
from voirdire.text import listed, quoted

# A rewrite may be this many characters longer than the original, or twice as long if that is more.
_ROOM = {"template": 3000, "system": 3000, "criterion": 600}
_SENTENCE_END = re.compile(r"\n|(?<=[.!?])\s|[。！？]")
_WORD = re.compile(r"\d+(?:\.\d+)?|\w+")
# As in [[A]], "score": and <verdict>.
_MARKUP = re.compile(r"""\[\[[^\[\]\n]{1,20}\]\]|["'][\w ]{1,30}["'](?=\s*:)|</?[A-Za-z_]+>""")


@dataclass(frozen=True)
class Text:
    """One text to rewrite: a judge's template or system prompt, or a criterion.

    `marks` are the parts of it that tell the judge how to reply.
    """

    kind: Literal["template", "system", "criterion"]
    original: str
    marks: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        names = {"template": "template", "system": "system prompt"}
        return names.get(self.kind) or f"criterion {quoted(self.original)}"

    @property
    def placeholders(self) -> list[str]:
        """The template code that a rewrite must keep, as it is written."""
        return [] if self.kind == "criterion" else list(dict.fromkeys(_code(self.original).values()))

    def fitted(self, text: str) -> str:
        """Return `text` with the original's outer spacing. A criterion is one line."""
        if self.kind == "criterion":
            return " ".join(text.split())
        return text.strip() + self.original[len(self.original.rstrip()) :]

    def objection(self, text: str) -> str | None:
        """Return why `text` cannot stand in for the original, if it cannot. It completes "It ..."."""
        if not any(map(str.isalpha, text)):
            return "holds no text"
        if len(text) > len(self.original) + max(len(self.original), _ROOM[self.kind]):
            return "is too long"
        if self.kind == "criterion":
            # No template reads a criterion as code, so this is a prompt that was sent in its place.
            is_template = any(sign in text and sign not in self.original for sign in ("{{", "{%"))
            return "adds template code" if is_template else None
        if objection := _changed_code(self.original, text):
            return objection
        lost = [mark for mark in self.marks if not _has(text, mark)]
        return f"changes the form of the reply: it lacks {listed(lost, 5)}" if lost else None


# The new wording of each text that was rewritten.
Rewrite = Mapping[Text, str]


def prompt_texts(spec: JudgeSpec, scale: Scale) -> list[Text]:
    """Return the user's template and system prompt.

    Of voirdire's own prompt only the system prompt is rewritten, as the rest changes with the case and scale.
    """
    if spec.template is None:
        system = spec.system or prompts.SYSTEM
        return [Text("system", system, _reply_marks(system, spec, scale))]
    texts = [Text("template", spec.template, _reply_marks(spec.template, spec, scale))]
    return texts + (
        [Text("system", spec.system, _reply_marks(spec.system, spec, scale))] if spec.system else []
    )


def _reply_marks(text: str, spec: JudgeSpec, scale: Scale) -> tuple[str, ...]:
    """Find the verdicts that a prompt offers, and the keys and tags that it asks to put around them."""
    for written in _code(text).values():
        text = text.replace(written, " ")
    own = [*spec.verdicts, *re.findall(r"[^\W\d_]{3,}", re.sub(r"\\.|\?P<\w+>", " ", spec.pattern or ""))]
    marks = [*_MARKUP.findall(text), *(word for word in own if _has(text, word))]
    for sentence in _SENTENCE_END.split(text):
        read = {word: scale.read(word) for word in _WORD.findall(sentence) if word != "a"}
        verdicts = {word: value for word, value in read.items() if value is not None}
        if len(set(verdicts.values())) > 1:
            marks += verdicts
        marks += [word for word in verdicts if word.isupper()]
    marks += re.findall(r"(?i)\b(?:verdict|score|rating|grade|result):", text)
    return tuple(dict.fromkeys(marks))


def _has(text: str, mark: str) -> bool:
    start, end = (r"(?<![A-Za-z\d])" * mark[:1].isalnum()), (r"(?![A-Za-z\d])" * mark[-1:].isalnum())
    return bool(re.search(start + re.escape(mark) + end, text, 0 if mark.isupper() else re.IGNORECASE))


def _tags(source: str) -> list[tuple[tuple[str, ...], str]]:
    """Return each Jinja tag in `source`, as its tokens and as it is written. Nothing is run."""
    tags: list[tuple[tuple[str, ...], str]] = []
    tokens: list[str] = []
    for _, kind, value in Environment().lex(source):
        if kind != "data":
            tokens.append(value)
        if kind.endswith("_end") or kind == "raw_begin":
            tags.append((tuple(filter(None, map(str.strip, tokens))), "".join(tokens).strip()))
            tokens = []
    if "".join(tokens).strip():
        raise TemplateSyntaxError("a tag is not closed", 0)
    return tags


def _code(source: str) -> dict[tuple[str, ...], str]:
    """Return the distinct tags that do something, which comments do not."""
    return {tokens: written for tokens, written in _tags(source) if not written.startswith("{#")}


def _changed_code(old: str, new: str) -> str | None:
    """Placeholders may move and repeat. Statements, such as loops, stay as they are and in their order."""
    try:
        before, after = _tags(old), _tags(new)
    except TemplateSyntaxError:
        return "adds template code"
    if dict(after).keys() - dict(before).keys():
        return "adds template code"
    if lost := [written for tokens, written in _code(old).items() if tokens not in dict(after)]:
        return f"loses a placeholder: {listed(lost, 5)}"
    statements = [
        [tokens for tokens, written in tags if written.startswith("{%")] for tags in (before, after)
    ]
    return "changes template code" if statements[0] != statements[1] else None

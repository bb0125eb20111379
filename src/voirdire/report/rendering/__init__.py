"""A table's cell as inert HTML, for the report and the labelling page.

A page that shows the HTML includes `STYLE` and `SCRIPT`. The script takes two keys: R switches every text to
raw and back, and F jumps to the final answer. All classes start with `vt`. F keeps to the `data-vt-scope`
element that has the focus, if any, and passes over whatever is inside a `data-vt-skip` element.
"""

import re
from collections.abc import Sequence
from importlib.resources import files

from markupsafe import Markup

from voirdire.report.rendering.code import Highlighter, arguments_view, json_view, unfenced_language
from voirdire.report.rendering.fragments import Fragments, Quotes, escaped, to_html, verbatim
from voirdire.table.chat import Part, Turn, is_untitled, turns_of
from voirdire.text import clipped, counted

__all__ = ["SCRIPT", "STYLE", "render_text"]

STYLE = (files(__name__) / "text.css").read_text(encoding="utf-8")
SCRIPT = (files(__name__) / "text.js").read_text(encoding="utf-8")

# A tool's result or a system prompt starts folded if it has more characters or lines than this.
_FOLD_CHARACTERS = 500
_FOLD_LINES = 12
_PREVIEW = 100
_THINKING = re.compile(r"\s*<(think|thinking|reasoning)>.*?</\1>", re.DOTALL)
_ANY_MARKDOWN = re.compile(r"[*`|]|~~|\b_|^[ \t]*(?:[-+#>=]|\d+[.)])|^(?: {4}|\t)", re.MULTILINE)
_CALL_ID = re.compile(r" \([^()]*\)$")


def render_text(cell: str | None, *, evidence: Sequence[str] = ()) -> Markup:
    """Return a cell, plain text or a chat's JSON, as HTML that shows all that a judge saw of it.

    Args:
        cell: The table's cell.
        evidence: Quotations to mark wherever they occur. Case, spacing and Markdown's marks may differ.

    Example:
        >>> render_text("Ships on Friday.", evidence=["on friday"])
        Markup('<div class="vt"><div class="vt-plain" dir="auto">Ships <mark>on Friday</mark>.</div></div>')
    """
    turns = turns_of(cell)
    titled = turns is not None and not is_untitled(turns)
    if turns is None:
        turns = [Turn("", "", [Part("text", cell, "", cell)] if cell else [])]
    turns = [turn._replace(parts=[p for part in turn.parts for p in _split(turn, part)]) for turn in turns]
    writer = _Writer(Quotes(evidence), _final_answer(turns))
    body = "".join(writer.turn(turn, titled) for turn in turns)
    return Markup(f'<div class="vt">{writer.buttons()}{body}</div>')


def _split(turn: Turn, part: Part) -> list[Part]:
    """Tell a tool's text, and thinking at the start of an answer, from other text."""
    if part.kind != "text":
        return [part]
    if turn.speaker == "tool":
        return [part._replace(kind="result")]
    if thinking := _THINKING.match(part.body):
        thought, rest = thinking[0], part.body[thinking.end() :].lstrip("\n")
        return [
            Part("reasoning", thought, "reasoning", thought),
            *[Part("text", rest, "", rest)] * bool(rest),
        ]
    return [part]


def _final_answer(turns: list[Turn]) -> Part | None:
    """Return the last thing that the assistant says or calls, unless nothing comes before it."""
    own = [
        part
        for turn in turns
        for part in turn.parts
        if turn.speaker not in ("user", "system", "developer", "tool") and part.kind in ("text", "call")
    ]
    first = next((part for turn in turns for part in turn.parts), None)
    return own[-1] if own and own[-1] is not first else None


class _Writer:
    """Writes the turns of one cell, and remembers which buttons they need."""

    def __init__(self, quotes: Quotes, final: Part | None) -> None:
        self.quotes, self.final = quotes, final
        self.highlighter = Highlighter()
        self.has_raw = self.has_folds = False

    def buttons(self) -> str:
        wanted = (
            (self.final is not None, "final", "Final answer <kbd>F</kbd>"),
            (self.has_folds, "unfold", "Unfold all"),
            (self.has_raw, "raw", "<span>Raw</span><span>Formatted</span> <kbd>R</kbd>"),
        )
        html = "".join(
            f'<button type="button" data-vt="{name}">{text}</button>' for on, name, text in wanted if on
        )
        return html and f'<div class="vt-buttons">{html}</div>'

    def turn(self, turn: Turn, titled: bool) -> str:
        body = "".join(self._part(part, turn.speaker) for part in turn.parts)
        body = body or '<div class="vt-empty">(no text)</div>'
        if not titled:
            return body
        kind = turn.speaker if turn.speaker in ("user", "assistant", "tool") else "other"
        return f'<div class="vt-turn vt-{kind}">{_heading("vt-role", turn.title)}{body}</div>'

    def _part(self, part: Part, speaker: str) -> str:
        html = self._views(part) if part.body else ""
        is_long = len(part.body) > _FOLD_CHARACTERS or part.body.count("\n") >= _FOLD_LINES
        if is_long and (part.kind == "result" or speaker in ("system", "developer")):
            self.has_folds = True
            size, start = counted(len(part.body), "character"), clipped(part.body[: 4 * _PREVIEW], _PREVIEW)
            summary = f"<summary>{size} <span>{escaped(start)}</span></summary>"
            html = f"<details{' open' if '<mark>' in html else ''}>{summary}{html}</details>"
        if part.kind != "text":
            heading = part.heading and _heading("vt-head", part.heading)
            html = f'<div class="vt-part vt-{part.kind}">{heading}{html}</div>'
        return f'<div class="vt-final" tabindex="-1">{html}</div>' if part is self.final else html

    def _views(self, part: Part) -> str:
        """Return the formatted and the raw view of a part, or one view where they are the same."""
        text = part.body.replace("\r\n", "\n")
        formatted, raw = self._formatted(part, text), to_html([text], self.quotes)
        if formatted is None:
            look = "vt-plain" if part.kind in ("text", "reasoning") else "vt-mono"
            return f'<div class="{look}" dir="auto">{raw}</div>'
        self.has_raw = True
        rich = to_html(formatted, self.quotes)
        return f'<div class="vt-rich">{rich}</div><div class="vt-raw" dir="auto">{raw}</div>'

    def _formatted(self, part: Part, text: str) -> Fragments | None:
        if part.kind == "call":
            return arguments_view(text, self.highlighter)
        if (view := json_view(text)) or part.kind not in ("text", "reasoning"):
            return view
        if (language := unfenced_language(text)) is not None:
            return verbatim(self.highlighter.highlight(text, language))
        if not _ANY_MARKDOWN.search(text):
            return None
        from voirdire.report.rendering.prose import markdown_view  # the parser is slow to import

        return markdown_view(text, self.highlighter)


def _heading(look: str, title: str) -> str:
    call_id = _CALL_ID.search(title)
    name, aside = (
        (title[: call_id.start()], f"<span>{escaped(call_id[0])}</span>") if call_id else (title, "")
    )
    return f'<div class="{look}">{escaped(name)}{aside}</div>'

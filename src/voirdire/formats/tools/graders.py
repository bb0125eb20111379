"""From the prompts that a log shows its grader being sent, back to a judge spec that repeats the grader."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from voirdire.formats.tools.grader_models import GraderModel
from voirdire.table.source import Source

# What may stand around a value in a prompt, strictest first: a short value such as "C" also turns up in
# the instructions, where it must stay literal.
_SURROUNDINGS = ((r"(?:(?<![^\n>])|(?<=: ))", r"(?![^\n<])"), (r"(?<!\w)", r"(?!\w)"), ("", ""))
_CANDIDATES = 5
_CHECKED = 200
_LEAST_REPRODUCED = 0.9

# Literal text and the names of fields, in turn.
Parts = list[str]


@dataclass(frozen=True)
class LoggedCall:
    """One logged call: its messages, and the texts of the case under the names that a template uses."""

    user: str
    fields: Mapping[str, str | None]
    system: str | None = None


def infer_judge_spec(
    name: str, model: GraderModel | str | None, calls: Sequence[LoggedCall], **keys: Any
) -> tuple[list[dict[str, Any]], list[str]]:
    """Return a judge spec that reproduces the logged calls, if one template explains them; and notes.

    A model's bare name is for benchmarks, whose judges are the providers' public models.
    """
    if not calls:
        return [], [f'The log does not hold the whole prompt of "{name}", so no judge file repeats it.']
    checked = [_with_stripped_criterion(call) for call in calls[:: max(1, len(calls) // _CHECKED)]]
    scored = (
        (_fit(parts, cut_from, checked), parts, cut_from) for parts, cut_from in _candidate_templates(checked)
    )
    (reproduced, exact), parts, call = max(scored, key=lambda entry: entry[0], default=((0, 0), [], calls[0]))
    if reproduced < _LEAST_REPRODUCED * len(checked):
        return [], [
            f'No one template gives the prompts that "{name}" was sent (at best {reproduced} of '
            f"{len(checked)}), so no judge file repeats it."
        ]
    model = model if isinstance(model, GraderModel) else GraderModel(model, hosted=True)
    model_keys, model_notes = model.judge_keys(name)
    template = "".join(f"{{{{ {part} }}}}" if i % 2 else _literal(part) for i, part in enumerate(parts))
    spec = {"name": name, **model_keys, "template": template}
    if call.system:
        spec["system"] = _literal(call.system)
    spacing = f", {reproduced - exact} of them but for white space" if exact < reproduced else ""
    notes = [f'The judge file for "{name}" gives {reproduced} of {len(checked)} logged prompts{spacing}.']
    return [
        {key: value for key, value in (spec | keys).items() if value not in (None, {})}
    ], notes + model_notes


def add_judge_spec(
    source: Source, name: str, model: GraderModel | str | None, calls: Sequence[LoggedCall], **keys: Any
) -> bool:
    """Give `source` the result of `infer_judge_spec`, and return whether there was a spec."""
    specs, notes = infer_judge_spec(name, model, calls, **keys)
    source.graders += specs
    source.notes += notes
    return bool(specs)


def _candidate_templates(calls: Sequence[LoggedCall]) -> Iterator[tuple[Parts, LoggedCall]]:
    """Templates cut from the calls whose texts are least likely to be mistaken for something else."""

    def distinctness(call: LoggedCall) -> tuple[int, int]:
        texts = {text for text in call.fields.values() if text}
        return len(texts), min(map(len, texts), default=0)

    for call in sorted(calls, key=distinctness, reverse=True)[:_CANDIDATES]:
        for before, after in _SURROUNDINGS:
            parts = _cut(call, before, after)
            # A template that never shows the response would grade every probe alike.
            if any("response" in name for name in parts[1::2]):
                yield parts, call


def _cut(call: LoggedCall, before: str, after: str) -> Parts:
    names = {text: name for name, text in reversed(list(call.fields.items())) if text and text.strip()}
    if not names:
        return [call.user]
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    pieces = re.split(f"{before}({longest_first}){after}", call.user)
    return [names[piece] if index % 2 else piece for index, piece in enumerate(pieces)]


def _with_stripped_criterion(call: LoggedCall) -> LoggedCall:
    """The table holds a criterion without its outer white space."""
    return replace(call, fields={**call.fields, "criterion": (call.fields.get("criterion") or "").strip()})


def _fit(parts: Parts, cut_from: LoggedCall, calls: Sequence[LoggedCall]) -> tuple[int, int]:
    """How many of the calls a template gives word for word, and how many to the character."""
    pairs = [
        ("".join(call.fields.get(part) or "" if i % 2 else part for i, part in enumerate(parts)), call.user)
        for call in calls
        if call.system == cut_from.system
    ]
    exact = sum(ours == sent for ours, sent in pairs)
    return sum(ours.split() == sent.split() for ours, sent in pairs), exact


def _literal(text: str) -> str:
    """Template source that renders as exactly `text`."""
    # Jinja would act on an opening mark, join a last brace to the next field's, and rewrite line ends.
    return re.sub(r"\{[{%#]|\{\Z|\r", lambda match: f"{{{{ {json.dumps(match[0])} }}}}", text)

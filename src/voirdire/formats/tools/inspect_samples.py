"""One sample of an Inspect log: its case, its scores, and the calls that its scorers made."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from voirdire.formats.tools.base import Record, Row, passed_through
from voirdire.table import schema
from voirdire.table.cells import cell_text, dump_json

Message = dict[str, Any]

_ATTACHMENT = re.compile(r"(?:attachment|tc)://(\w+)")
# A scorer is shown the final answer, whereas the table keeps the whole trajectory.
FINAL_ANSWER = "(messages[-1].content if messages else response)"
_MEDIA = ("image", "audio", "video", "document")
# Generation settings, with their names in a request.
_SHARED_OPTIONS = {name: name for name in ("temperature", "top_p", "max_tokens")}
_ANTHROPIC_OPTIONS = _SHARED_OPTIONS | {"top_k": "top_k", "stop_seqs": "stop_sequences"}
_OPENAI_OPTIONS = (
    _SHARED_OPTIONS
    | {"stop_seqs": "stop"}
    | {
        name: name
        for name in (
            "seed",
            "reasoning_effort",
            "verbosity",
            "frequency_penalty",
            "presence_penalty",
            "logit_bias",
        )
    }
)
# These change how a call is delivered, or are in its messages already.
_NOT_GENERATION = re.compile(r"max_retries|.*timeout|.*_connections|cache|cache_prompt|batch|system_message")
# The form of a reply's id at each provider's public service.
_HOSTED_REPLY_IDS = {
    "openai": re.compile(r"chatcmpl-[A-Za-z0-9]{29}|resp_[0-9a-f]{48,50}"),
    "anthropic": re.compile(r"msg_01[A-Za-z0-9]{22}"),
    "openrouter": re.compile(r"gen-\d{10}-\w+"),
}
# Azure's ids are like OpenAI's.
_AZURE_FIELDS = {"prompt_filter_results", "content_filters"}


@dataclass(frozen=True)
class Call:
    """A request that a scorer made. `user` is None unless it was one plain message with no tools."""

    model: str
    user: str | None
    system: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()  # the settings that no option repeats
    hosted: bool | None = None  # whether the provider's public service answered; None without the raw reply
    failed: bool = False


@dataclass(frozen=True)
class Sample:
    case: Row
    target: str | None
    fields: dict[str, str | None]  # the texts that a scorer's template may hold, by their name in ours
    scores: dict[str, Record]
    calls: dict[str, list[Call]]
    error: str | None
    failed_scorers: frozenset[str]  # those that were at work when the error came

    @property
    def was_graded(self) -> bool:
        """False if the sample broke off before any scorer saw it."""
        return self.error is None or bool(self.scores or self.failed_scorers)


def sample_of(record: Record) -> Sample:
    attachments = record.child("attachments").fields
    kept = {key: value for key, value in record.fields.items() if key not in ("events", "attachments")}
    sample = replace(record, fields=_resolved(kept, attachments))
    prompt, question = _prompt(sample)
    output = sample.child("output")
    choices = output.children("choices")
    answer = output.text("completion") or (_text(choices[0].child("message")) if choices else "")
    passed = passed_through(sample.child("metadata").fields) | (
        {} if prompt == question else {"input_text": question}
    )
    response = _trajectory(sample, answer) or answer
    target = sample.raw("target")
    scores = sample.child("scores")
    return Sample(
        case={
            schema.ROW: sample.row,
            "item": sample.need("id"),
            "response_id": sample.text("epoch") or "1",
            "prompt": prompt,
            "response": response,
            **passed,
        },
        target="\n".join(map(str, target)) if isinstance(target, list) else cell_text(target),
        fields={
            "response" if response == answer else FINAL_ANSWER: answer,
            "prompt": prompt,
            **{f"extra[{dump_json(key)}]": passed[key] for key in passed if key != "category"},
        },
        scores={name: _kept(scores.child(name)) for name in scores.fields},
        calls=_calls(sample, record.children("events"), attachments),
        error=sample.child("error").text("message"),
        failed_scorers=_failed_scorers(sample, record.children("events")),
    )


def _kept(score: Record) -> Record:
    return replace(score, fields={key: score.raw(key) for key in ("value", "explanation")})


def _resolved(value: Any, attachments: dict[str, Any]) -> Any:
    """Inspect stores a long text once, and refers to it by its hash."""
    if isinstance(value, dict):
        return {key: _resolved(part, attachments) for key, part in value.items()}
    if isinstance(value, list):
        return [_resolved(part, attachments) for part in value]
    link = _ATTACHMENT.fullmatch(value) if isinstance(value, str) else None
    return attachments.get(link[1], value) if link else value


def _text(message: Record) -> str:
    if not isinstance(message.raw("content"), list):
        return message.text("content") or ""
    return "\n".join(p.text("text") or "" for p in message.children("content") if p.raw("type") == "text")


def _message(message: Record) -> Message:
    """In OpenAI's form. Media stay as bare parts, so that nothing is graded as if they were not there."""
    parts = message.children("content") if isinstance(message.raw("content"), list) else []
    media = [{"type": part.raw("type")} for part in parts if part.raw("type") in _MEDIA]
    text = _text(message) or message.child("error").text("message") or ""
    found = {
        "role": message.need("role"),
        "content": [{"type": "text", "text": text}, *media] if media else text,
    }
    calls = [
        {
            "id": call.text("id"),
            "type": "function",
            "function": {"name": call.text("function"), "arguments": call.text("arguments")},
        }
        for call in message.children("tool_calls")
    ]
    answers = message.text("tool_call_id") if found["role"] == "tool" else None
    return found | ({"tool_calls": calls} if calls else {}) | ({"tool_call_id": answers} if answers else {})


def _prompt(sample: Record) -> tuple[str | None, str | None]:
    """The input as a cell, and the one message of it that Inspect's scorers take for the question."""
    if not isinstance(sample.raw("input"), list):
        return sample.text("input"), sample.text("input")
    said = sample.children("input")
    question = next((_text(m) for m in reversed(said) if m.raw("role") == "user"), None)
    chat = [_message(message) for message in said]
    return question if chat == [{"role": "user", "content": question}] else cell_text(chat), question


def _trajectory(sample: Record, answer: str) -> str | None:
    """Everything from the model's first turn on, ending with its answer; None if that is all there is."""
    said = sample.children("messages")
    turns = (i for i, m in enumerate(said) if m.raw("role") == "assistant" and m.raw("source") != "input")
    chat = [_message(message) for message in said[next(turns, len(said)) :]]
    last = {"role": "assistant", "content": answer}
    if chat in ([], [last]):
        return None
    return cell_text(chat if chat[-1] == last else [*chat, last])


def _began_scorer(event: Record) -> str | None:
    is_start = event.raw("event") in ("span_begin", "step") and event.raw("type") == "scorer"
    return event.text("name") if is_start else None


def _failed_scorers(sample: Record, events: list[Record]) -> frozenset[str]:
    """An error ends the sample, so it is that of the last scorer that began, unless that one gave a score."""
    error = sample.child("error").text("message")
    if error is None or error.startswith("CancelledError"):
        return frozenset()
    begun = [name for name in map(_began_scorer, events) if name]
    return frozenset(begun[-1:]).difference(sample.child("scores").fields)


def _calls(sample: Record, events: list[Record], attachments: dict[str, Any]) -> dict[str, list[Call]]:
    """Scorers run one after another, so a model event belongs to the last scorer that began."""
    calls: dict[str, list[Call]] = {}
    pool = sample.child("events_data").children("messages")
    scorer = None
    for event in events:
        scorer = _began_scorer(event) or scorer
        if event.raw("event") == "model" and scorer is not None:
            request = replace(event, fields=_resolved(event.fields, attachments))
            # A call that follows a failed one is its retry.
            answered = [call for call in calls.get(scorer, []) if not call.failed]
            calls[scorer] = [*answered, _call(request, _input(request, pool))]
    scores = sample.child("scores")
    for name in scores.fields.keys() - calls.keys():
        metadata = scores.child(name).child("metadata")
        grading = metadata.raw("grading")
        if isinstance(grading, list) and grading and all(isinstance(message, dict) for message in grading):
            *sent, reply = metadata.children("grading")
            calls[name] = [_call(reply, sent)]
    return calls


def _input(event: Record, pool: list[Record]) -> list[Record]:
    """Newer logs hold each message once, and an event has ranges of them."""
    try:
        pooled = [
            message for start, end in event.get("input_refs", list) or [] for message in pool[start:end]
        ]
    except (TypeError, ValueError) as error:
        raise event.error(f'"{event.inside}input_refs" is not a list of ranges') from error
    return event.children("input") or pooled


def _call(event: Record, sent: list[Record]) -> Call:
    model, roles = event.text("model") or "", [message.raw("role") for message in sent]
    is_plain = not event.raw("tools") and roles in (["user"], ["system", "user"])
    return Call(
        model,
        _text(sent[-1]) if is_plain else None,
        _text(sent[0]) if is_plain and len(sent) > 1 else None,
        *_settings(model, event.child("config"), event.child("call").child("request").fields),
        hosted=_is_hosted(model, event.child("call").child("response")),
        failed=bool(event.raw("error")),
    )


def _settings(model: str, config: Record, request: dict[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The call's settings as a request spells them, and the names of the rest. `request` may be empty."""
    is_anthropic = model.startswith("anthropic/")
    names = _ANTHROPIC_OPTIONS if is_anthropic else _OPENAI_OPTIONS
    given = {
        name: value
        for name, value in config.fields.items()
        if value is not None and not _NOT_GENERATION.fullmatch(name)
    }
    options = {names[name]: given.pop(name) for name in names if name in given}
    if request and model.startswith(("openai/", "anthropic/")):
        # Inspect holds back or renames what a reasoning model would refuse.
        for name in {"temperature", "top_p"} - request.keys():
            options.pop(name, None)
        if "max_tokens" in options and request.keys() & {"max_completion_tokens", "max_output_tokens"}:
            options["max_completion_tokens"] = options.pop("max_tokens")
    if is_anthropic and request.get("thinking"):
        options |= {name: request[name] for name in ("thinking", "max_tokens") if name in request}
        given.pop("reasoning_tokens", None)
    if not is_anthropic and given.pop("response_schema", None):
        stated = config.child("response_schema")
        about = {name: stated.raw(name) for name in ("name", "description", "strict")}
        described = about | {"schema": stated.raw("json_schema")}
        options["response_format"] = {"type": "json_schema", "json_schema": described}
    if given.pop("extra_body", None):
        options |= config.child("extra_body").fields
    return options, tuple(given)


def _is_hosted(model: str, reply: Record) -> bool | None:
    if reply.raw("id") is None:
        return None
    form = _HOSTED_REPLY_IDS.get(model.partition("/")[0])
    return bool(form and form.fullmatch(reply.need("id"))) and not _AZURE_FIELDS & reply.fields.keys()

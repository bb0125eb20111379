"""A model as a judge or a writer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from os.path import commonprefix
from typing import Any

from voirdire.errors import InputError
from voirdire.findings import JudgeInfo
from voirdire.judges import prompts, terse
from voirdire.judges.base import Answer, Caller, Calls, Judge, Prompt, Result, Task, Writer, group_by_response
from voirdire.judges.confidence import as_confidence, is_probability, with_chances, with_confidence
from voirdire.judges.locating import Span, stated_confidences, verdict_spans
from voirdire.judges.probabilities import value_probabilities
from voirdire.judges.replies import Reading, ReplyReader, read_answer
from voirdire.judges.schema import JudgeSpec
from voirdire.llm.calls import LIMIT_NAMES, Call, Message, Reply, digest, estimate_tokens
from voirdire.llm.endpoints import Endpoint
from voirdire.llm.logprobs import LOGPROB_OPTIONS, NO_LOGPROBS_ADVICE
from voirdire.llm.protocols import protocol_of
from voirdire.llm.protocols.base import CUT_OFF
from voirdire.llm.providers import resolve_endpoint
from voirdire.spelling import option
from voirdire.table.case import Case
from voirdire.table.scale import Scale, as_number
from voirdire.table.schema import Null

# Providers cache no prefix under 1,024 tokens, and few texts reach that in fewer characters.
_SHORTEST_CACHED = 2000
_RESPONSE_NAMES = {"response", "response_a", "response_b", "messages"}


@dataclass(frozen=True)
class GradingRequest:
    """One call, and the tasks that it answers. With no `call`, the prompt is too long to send."""

    indices: tuple[int, ...]
    cases: tuple[Case, ...]
    call: Call | None
    shortened: bool = False


def endpoint_of(spec: JudgeSpec) -> Endpoint:
    return resolve_endpoint(spec.model or "", spec.base_url, spec.api_key_env, spec.price, spec.timeout)


class _ModelCaller(Caller):
    def __init__(self, spec: JudgeSpec) -> None:
        self.spec = spec
        self.endpoint = endpoint_of(spec)
        self.name = spec.name or self.endpoint.label

    def info(self) -> JudgeInfo:
        spec = self.spec
        keys = spec.model_dump(exclude_defaults=True, exclude={"name", "api_key_env", "price", "timeout"})
        own_prompt = spec.template is not None
        return JudgeInfo(
            name=self.name, kind="model", sha256=digest(keys), model=spec.model, own_prompt=own_prompt
        )

    def endpoints(self) -> list[Endpoint]:
        return [self.endpoint]

    @property
    def _has_default_limit(self) -> bool:
        return not any(name in self.spec.options for name in LIMIT_NAMES)

    def _with_limit(self, options: dict[str, Any], limit: int | None = None) -> dict[str, Any]:
        """Return `options` with a limit on the reply's length, without which no cost can be reserved."""
        if any(name in options for name in LIMIT_NAMES):
            return options
        name = self.endpoint.provider.limit_name if self.endpoint.hosted else "max_tokens"
        return {**options, name: limit or self.endpoint.provider.limit}


class ModelWriter(_ModelCaller, Writer):
    """Takes the model, address, key, options and price of a spec, and leaves its judging prompt aside."""

    async def write(self, prompts: Sequence[Prompt], calls: Calls) -> list[Answer]:
        return [read_answer(reply) for reply in await calls.ask([self._call(prompt) for prompt in prompts])]

    def _call(self, prompt: Prompt) -> Call:
        messages = tuple(Message(role, text) for role, text in prompt.messages)
        options = self._with_limit(self.spec.options, prompt.max_tokens)
        return Call(self.endpoint, messages, options, prompt.trial, has_default_limit=self._has_default_limit)


class ModelJudge(_ModelCaller, Judge):
    """Grades in two pure steps: `plan` turns tasks into requests, and `read` turns a reply into results."""

    def __init__(self, spec: JudgeSpec, values: Mapping[str, str] | None = None) -> None:
        super().__init__(spec)
        self._reader = ReplyReader(spec.pattern, spec.verdicts, values, spec.cutoff)
        self._system, self._template = (
            None if source is None else prompts.Template(source, f"the {key} of {self.name}")
            for key, source in (("system", spec.system), ("template", spec.template))
        )
        self._names = {name for part in (self._system, self._template) if part for name in part.names}
        if self._template and not self._names:
            raise InputError(
                f"the template of {self.name} has no variable. Write them like {{{{ response }}}}."
            )
        if self._template and spec.criteria_per_call != 1 and "criteria" not in self._names:
            raise InputError(
                f"with criteria_per_call, the template of {self.name} must list {{{{ criteria }}}}."
            )
        # Votes need sampling, and the user's prompt runs as they set it.
        protocol = protocol_of(self.endpoint.provider)
        greedy = protocol.has_temperature and spec.votes == 1 and not self._template
        options: dict[str, Any] = {"temperature": 0} if greedy else {}
        if spec.confidence == "logprobs":
            if not protocol.has_logprobs:
                cause = f"the {protocol.name} protocol has no log-probabilities"
                raise InputError(f"{self.name}: {cause}. {NO_LOGPROBS_ADVICE}")
            options |= LOGPROB_OPTIONS
        self._options = self._with_limit(options | spec.options, terse.token_limit(spec))

    def check(self, tasks: Sequence[Task]) -> None:
        if self._names:
            self.plan(tasks)

    def is_shown(self, task: Task, text: str) -> bool:
        return any(text in message.content for message in self._messages([task.case]))

    async def grade(self, tasks: Sequence[Task], calls: Calls) -> list[Result]:
        requests = self.plan(tasks)
        for note in self._notes(requests):
            calls.note(f"{self.name}: {note}")
        replies = iter(await calls.ask([request.call for request in requests if request.call]))
        results: dict[int, Result] = {}
        for request in requests:
            reply = next(replies) if request.call else self._unsent()
            results.update(zip(request.indices, self.read(request, reply), strict=True))
        return [results[index] for index in range(len(tasks))]

    def plan(self, tasks: Sequence[Task]) -> list[GradingRequest]:
        """Return the requests that answer `tasks`, those on one response side by side."""
        by_text: dict[tuple[str, ...], list[GradingRequest]] = {}
        for group in group_by_response(tasks):
            case = tasks[group[0]].case
            alike = by_text.setdefault((case.prompt, case.response, case.response_a, case.response_b), [])
            size = len(group) if self.spec.criteria_per_call == "all" else self.spec.criteria_per_call
            # The overall verdict comes last, so that it can follow from the others.
            group.sort(key=lambda index: prompts.is_whole(tasks[index].case))
            alike += [self._request(tasks, group[i : i + size]) for i in range(0, len(group), size)]
        return [request for alike in by_text.values() for request in _sharing_prefix(alike)]

    def read(self, request: GradingRequest, reply: Reply) -> list[Result]:
        """Return one result for each of the request's tasks."""
        text, cases = reply.text, request.cases
        failed = [Result(None, text or None, reply.error)] * len(cases)
        if reply.error == CUT_OFF and len(cases) == 1 and terse.is_stopped_on_purpose(self.spec):
            text = terse.first_clause(text, Scale.parse(cases[0].scale))
        elif reply.error:
            return failed
        readings = self._reader.readings(text, cases)
        if reply.error and readings[0].result.value is None:
            return failed
        results = self._with_confidence(reply, cases, readings)
        if request.shortened:
            return [replace(r, rationale=f"[On a shortened response] {r.rationale or ''}") for r in results]
        return results

    def _with_confidence(self, reply: Reply, cases: Sequence[Case], readings: list[Reading]) -> list[Result]:
        is_stated = self.spec.confidence == "stated"
        if not (is_stated or self.spec.reads_logprobs):
            return [reading.result for reading in readings]
        spans = verdict_spans(self._reader, reply.text, cases, readings)
        figures = stated_confidences(reply.text, cases, spans) if is_stated else [None] * len(cases)
        # A judge that only has logprobs among its options keeps the verdicts that it writes.
        cutoff = self.spec.cutoff if self.spec.confidence else None
        results = []
        for case, reading, span, figure in zip(cases, readings, spans, figures, strict=True):
            result = reading.result
            if reading.words.strip() in ("0", "1") and is_probability(cutoff):
                result = replace(result, score=None)  # They are its words for unmet and met.
            if result.value is not None and is_stated:
                result = self._by_figure(result, reading.confidence or figure, case, cutoff)
            elif result.value is not None:
                result = self._by_tokens(result, reply, span, case, cutoff)
            results.append(result)
        return results

    def _by_figure(self, result: Result, figure: str | None, case: Case, cutoff: float | None) -> Result:
        if figure is None:
            advice = 'Ask for "Confidence: 0.9", or give the pattern a group (?P<confidence>...)'
            why = "the reply states none" + (f". {advice}" if self._template else "")
            return replace(result, confidence_error=why)
        # Our prompt asks for a percentage. Under the user's, a bare 8 may be out of ten.
        is_percentage = (as_number(figure) or 0) > (10 if self._template else 1)
        try:
            confidence = as_confidence(f"{figure}%" if is_percentage else figure)
        except ValueError as error:
            return replace(result, confidence_error=str(error))
        return with_confidence(result, confidence, Scale.parse(case.scale), cutoff)

    def _by_tokens(
        self, result: Result, reply: Reply, span: Span | None, case: Case, cutoff: float | None
    ) -> Result:
        vocabulary = self._reader.vocabulary(case)
        if span and (chances := value_probabilities(reply.text, span, reply.logprobs, vocabulary)):
            return with_chances(result, chances, vocabulary.scale, cutoff)
        why = "the log-probabilities do not cover the verdict's own token"
        if not reply.logprobs and not self.spec.confidence:
            why = 'the reply has no log-probabilities. Set confidence = "logprobs" to ask for all it needs'
        return replace(result, confidence_error=why)

    def _request(self, tasks: Sequence[Task], indices: list[int]) -> GradingRequest:
        cases = tuple(tasks[index].case for index in indices)
        messages = self._messages(cases)
        most = self.spec.max_input_tokens
        too_long = most is not None and _size(messages) > most
        if most is not None and too_long:
            cut = self.spec.shorten and prompts.shortened(
                cases, self.spec.shorten, lambda shorter: _size(self._messages(shorter)) <= most
            )
            if not cut:
                return GradingRequest(tuple(indices), cases, None)
            messages = self._messages(cut)
        first = tasks[indices[0]]
        call = Call(
            self.endpoint,
            messages,
            self._options,
            first.trial,
            first.repeat,
            has_default_limit=self._has_default_limit,
            needs_logprobs=self.spec.confidence == "logprobs",
        )
        return GradingRequest(tuple(indices), cases, call, too_long)

    def _messages(self, cases: Sequence[Case]) -> tuple[Message, ...]:
        examples = self.spec.examples
        if self.spec.style == "terse":
            system, text = "", terse.prompt(cases, self.spec)
        elif self._template is None:
            system, text = prompts.SYSTEM, prompts.built_in(cases, self.spec)
        elif cases[0].scale == "pair" and self._names & _RESPONSE_NAMES == {"response"}:
            raise InputError(
                f"the template of {self.name} shows one response, but these cases are pairs. "
                "Use {{ response_a }} and {{ response_b }}."
            )
        else:
            system, text = "", self._template.render(cases, examples)
        if self._system:
            system = self._system.render(cases, examples)
        return (Message("system", system), Message("user", text)) if system else (Message("user", text),)

    def _unsent(self) -> Reply:
        advice = (
            ", however short the response. Raise it"
            if self.spec.shorten
            else '. Raise it, or set shorten = "split"'
        )
        detail = f"the prompt is over max_input_tokens ({self.spec.max_input_tokens}){advice}."
        return Reply(error=Null.TOO_LONG.because(detail))

    def _notes(self, requests: Sequence[GradingRequest]) -> Iterator[str]:
        spec = self.spec
        if any(request.shortened for request in requests):
            yield f"some responses lost their {spec.shorten} to fit {spec.max_input_tokens} tokens."
        if spec.votes > 1 and spec.options.get("temperature") == 0:
            yield "votes at temperature 0 will mostly repeat each other."
        has_chance = spec.confidence and is_probability(spec.cutoff)
        has_score = self._template or self._system or spec.verdicts or has_chance
        if spec.cutoff is not None and not has_score and any(r.cases[0].scale == "binary" for r in requests):
            mend = f"the scale to ask on, as in {option('scale', '1-5')}, and {option('cutoff')}"
            mend = 'confidence = "logprobs"' if is_probability(spec.cutoff) else mend
            yield f"the prompt asks for no score that a cutoff could apply to. Add {mend}."
        if self._template and not self._names & _RESPONSE_NAMES:
            yield "the template never shows the response."
        has_criteria = any(not prompts.is_whole(request.cases[0]) for request in requests)
        if self._template and has_criteria and not self._names & {"criterion", "criteria"}:
            yield "the template never shows the criterion, so a response's criteria may all get one verdict."


def _size(messages: Sequence[Message]) -> int:
    return sum(estimate_tokens(message.content) for message in messages)


def _sharing_prefix(requests: list[GradingRequest]) -> list[GradingRequest]:
    """Return the same requests, with the long start that their last messages have in common held once."""
    texts = [request.call.messages[-1].text for request in requests if request.call]
    if len(texts) < 2 or len(texts[0]) < _SHORTEST_CACHED:
        return requests
    # It ends at a line's end, and leaves each message some text: Anthropic refuses a blank block.
    common = commonprefix([text.rstrip()[:-1] for text in texts])  # noqa: RUF071
    shared = common[: common.rfind("\n") + 1]
    if len(shared) < _SHORTEST_CACHED:
        return requests

    def split(call: Call) -> Call:
        *earlier, last = call.messages
        return replace(call, messages=(*earlier, Message(last.role, last.text[len(shared) :], shared)))

    return [replace(request, call=request.call and split(request.call)) for request in requests]

"""Models and functions that write text, such as counterfactuals and rubrics."""

from collections.abc import Callable, Sequence
from typing import Any

from voirdire.findings import JudgeInfo
from voirdire.judges.base import Answer, Calls, Prompt, Writer
from voirdire.judges.model import model_info, with_limit
from voirdire.judges.replies import UNFINISHED, after_thinking
from voirdire.judges.schema import JudgeSpec
from voirdire.llm.calls import Call, FunctionCall, Message, Reply
from voirdire.llm.endpoints import Endpoint, endpoint_of
from voirdire.llm.user_code import UserFunction
from voirdire.table.schema import Null


class ModelWriter(Writer):
    """Takes the model, address, key, options and price of a spec, and leaves its judging prompt aside."""

    def __init__(self, spec: JudgeSpec) -> None:
        self.spec = spec
        self.endpoint = endpoint_of(spec)
        self.name = spec.name or self.endpoint.label

    def info(self) -> JudgeInfo:
        return model_info(self.name, self.spec)

    def endpoints(self) -> list[Endpoint]:
        return [self.endpoint]

    async def write(self, prompts: Sequence[Prompt], calls: Calls) -> list[Answer]:
        return [_answer(reply) for reply in await calls.ask([self._call(prompt) for prompt in prompts])]

    def _call(self, prompt: Prompt) -> Call:
        messages = tuple(Message(role, text) for role, text in prompt.messages)
        options = with_limit(self.spec.options, self.endpoint, prompt.max_tokens)
        return Call(self.endpoint, messages, options, prompt.trial)


class FunctionWriter(Writer):
    """A function from the prompt's text to text."""

    def __init__(self, function: Callable[[str], Any], name: str | None = None) -> None:
        self._user = UserFunction(function, name)
        self.name = self._user.name

    def info(self) -> JudgeInfo:
        return self._user.info()

    async def write(self, prompts: Sequence[Prompt], calls: Calls) -> list[Answer]:
        return [_answer(reply) for (reply,) in await calls.invoke([[self._job(p)] for p in prompts])]

    def _job(self, prompt: Prompt) -> FunctionCall:
        text = "\n\n".join(text for _, text in prompt.messages)
        return FunctionCall(
            self.name, self._user.function, text, _written, self._user.key(text, prompt.trial)
        )


def _written(returned: object) -> Reply:
    if isinstance(returned, str | None):
        return Reply(returned or "")
    return Reply(error=Null.FAILED.because(f"the function returned a {type(returned).__name__}, not text"))


def _answer(reply: Reply) -> Answer:
    if reply.error:
        return Answer(None, reply.error)
    text = after_thinking(reply.text)
    if text is None:
        return Answer(None, UNFINISHED)
    return Answer(text) if text else Answer(None, Null.MISSING.because("the reply is empty"))

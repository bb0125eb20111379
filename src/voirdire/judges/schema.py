"""The keys of a judge's TOML file."""

import re
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from voirdire.llm.calls import LIMIT_NAMES
from voirdire.llm.endpoints import Price

Style = Literal["standard", "flexible", "strict", "evidence_first", "few_shot", "bare", "reason_first"]
Count = Annotated[int, Field(ge=1, strict=True)]
Spelled = bool | int | float | str

_KEYS_OF = {
    "function": {"name", "function", "votes", "cutoff", "timeout"},
    "members": {"name", "members", "combine", "votes"},
}
_RESERVED_OPTIONS = ("model", "messages", "system", "stream", "n", "api_key", "extra_headers", "extra_body")


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class FewShotExample(_Keys):
    """A graded case that the judge is shown before its own."""

    prompt: str = ""
    response: str = ""
    response_a: str = ""
    response_b: str = ""
    reference: str = ""
    criterion: str = ""
    rationale: str = ""
    verdict: Spelled


class JudgeSpec(_Keys):
    """A judge as data: a model, a function or a panel. docs/judges.md describes each key.

    Example:
        >>> JudgeSpec(model="openai/gpt-6-luna", style="strict", votes=3)
    """

    name: Annotated[str, Field(min_length=1)] | None = None
    model: str | None = None
    function: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    system: str | None = None
    template: str | None = None
    pattern: str | None = None
    style: Style = "standard"
    criteria_per_call: Count | Literal["all"] = 1
    votes: Count = 1
    shorten: Literal["start", "middle", "end", "split"] | None = None
    max_input_tokens: Count | None = None
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    combine: Literal["majority", "cascade"] = "majority"
    verdicts: dict[str, Spelled] = {}
    cutoff: Annotated[float, Field(strict=True, allow_inf_nan=False)] | None = None
    options: dict[str, JsonValue] = {}
    price: Price | None = None
    examples: list[FewShotExample] = []
    members: list["str | JudgeSpec"] = []

    @field_validator("style", mode="before")
    @classmethod
    def _either_spelling(cls, style: object) -> object:
        return re.sub("[- ]", "_", style) if isinstance(style, str) else style

    @field_validator("api_key_env")
    @classmethod
    def _a_variable(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise ValueError("must be the name of an environment variable, not the key itself")
        return name

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        try:
            compiled = re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"is not a regular expression ({error})") from error
        if compiled.groups > 1 and "verdict" not in compiled.groupindex:
            raise ValueError("has several groups. Keep one, or name the right one (?P<verdict>...)")
        return pattern

    @field_validator("options")
    @classmethod
    def _only_parameters(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name, value in options.items():
            if name in _RESERVED_OPTIONS:
                raise ValueError(f"cannot set {name}. Give only the model's parameters, such as temperature")
            if name in LIMIT_NAMES and not (type(value) is int and value > 0):
                raise ValueError(f"needs a whole number above 0 for {name}")
        return options

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        kinds = [kind for kind in ("model", "function", "members") if getattr(self, kind)]
        if len(kinds) != 1:
            raise ValueError('needs exactly one of model, function and members, as in model = "openai/MODEL"')
        given = self.model_dump(exclude_defaults=True).keys()
        stray = given - _KEYS_OF[kinds[0]] if kinds[0] in _KEYS_OF else given & {"combine"}
        if stray:
            raise ValueError(
                f"{min(stray)} has no effect beside {kinds[0]}. Remove it, or move it to a member"
            )
        if self.template is not None and self.style != "standard":
            raise ValueError("style picks one of voirdire's prompts and template replaces them. Keep one")
        if self.style == "few_shot" and not self.examples:
            raise ValueError("the style few_shot needs examples. Add some [[examples]]")
        if self.shorten and not self.max_input_tokens:
            raise ValueError("shorten needs max_input_tokens, the size to shorten to")
        return self

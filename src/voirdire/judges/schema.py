"""The keys of a judge's TOML file."""

import re
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from voirdire.llm.calls import LIMIT_NAMES
from voirdire.llm.endpoints import Price
from voirdire.llm.logprobs import LOGPROB_OPTIONS

Style = Literal[
    "standard", "flexible", "strict", "evidence_first", "few_shot", "bare", "reason_first", "terse"
]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, strict=True)]
Spelled = bool | int | float | str

_OF_ANY_KIND = ("name", "votes", "cutoff", "confidence", "min_confidence")
_KEYS_OF = {
    "function": {*_OF_ANY_KIND, "function", "timeout"},
    "members": {*_OF_ANY_KIND, "members", "combine", "weights"},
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
    cutoff: Number | None = None
    confidence: Literal["logprobs", "stated", "votes"] | None = None
    min_confidence: Number | None = None
    weights: list[Number] = []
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

    @field_validator("min_confidence")
    @classmethod
    def _a_chance(cls, least: float | None) -> float | None:
        if least is not None and not 0 <= least <= 1:
            raise ValueError(f"is a chance from 0 to 1, and {least:g} is not. For 90%, write 0.9")
        return least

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
        stray = given - _KEYS_OF[kinds[0]] if kinds[0] in _KEYS_OF else given & {"combine", "weights"}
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

    @model_validator(mode="after")
    def _has_its_confidence(self) -> Self:
        is_panel = bool(self.members) and self.combine == "majority"
        if self.confidence == "votes" and self.votes == 1 and not is_panel:
            raise ValueError('confidence = "votes" needs several votes. Add votes = 5')
        if self.confidence in ("logprobs", "stated") and self.members:
            raise ValueError(f'confidence = "{self.confidence}" is for one judge. Move it to the members')
        if self.confidence == "logprobs" and self.function:
            raise ValueError("a function has no log-probabilities. Remove confidence, and have it return one")
        if self.min_confidence is not None and self.model and not (self.confidence or self.reads_logprobs):
            raise ValueError('min_confidence needs a confidence. Set it to "logprobs", "stated" or "votes"')
        if self.confidence == "logprobs" and not all(self.options.get(key, 1) for key in LOGPROB_OPTIONS):
            raise ValueError('options turn off what confidence = "logprobs" needs. Remove them')
        return self

    @model_validator(mode="after")
    def _weighs_its_members(self) -> Self:
        if self.weights and self.combine == "cascade":
            raise ValueError("weights have no effect on a cascade, where one member decides. Remove them")
        if self.weights and len(self.weights) != len(self.members):
            raise ValueError(f"weights must have one number for each member, and has {len(self.weights)}")
        if self.weights and (min(self.weights) < 0 or not any(self.weights)):
            raise ValueError("weights must be 0 or more, and one above 0. A weight of 0 leaves a member out")
        return self

    @property
    def reads_logprobs(self) -> bool:
        """Whether its confidence comes from log-probabilities, as when only its options ask for them."""
        return self.confidence == "logprobs" or (not self.confidence and bool(self.options.get("logprobs")))

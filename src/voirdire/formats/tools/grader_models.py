"""The model, address and settings in a judge file that repeats a logged grader.

A name such as `openai/gpt-4o` in a log names a protocol. The tool may have sent the calls to a private server
that only its environment knew of, so a judge file names a hosted provider only where the log shows it.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from voirdire.spelling import option

_PROVIDERS = {
    "openai": "openai",
    "anthropic": "anthropic",
    "google": "gemini",
    "gemini": "gemini",
    "ollama": "ollama",
    "openrouter": "openrouter",
}
_FAMILIES = {r"gpt-(?!oss)|chatgpt|o\d": "openai", "claude": "anthropic", "gemini": "gemini"}
_CLOUD = re.compile(r"^(?:azure|bedrock|vertex)/")
# No login, query or placeholder: those may hold a key, or stand for something that the log does not have.
_PLAIN_ADDRESS = re.compile(r"https?://(?:[\w.-]+|\[[\da-fA-F:]+\])(?::\d+)?(?:/[\w./~-]*)?")
# A judge file sets these by other keys, or cannot set them.
_NOT_OPTIONS = ("model", "messages", "system", "stream", "n", "api_key", "extra_headers", "extra_body")


@dataclass(frozen=True)
class GraderModel:
    """What a log says of the model behind a grader."""

    name: str | None
    hosted: bool = False  # the log shows that the provider's public service answered
    base_url: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # as a request spells them
    dropped: tuple[str, ...] = ()  # the tool's names for settings that no option repeats

    def judge_keys(self, judge: str) -> tuple[dict[str, Any], list[str]]:
        """Return the keys of a judge file for this model, and notes on what the user has to know or add."""
        keys, notes = self._server(judge)
        options = {name: value for name, value in self.options.items() if name not in _NOT_OPTIONS}
        if dropped := sorted({*self.dropped, *(self.options.keys() - options.keys())}):
            notes.append(f'The judge file for "{judge}" leaves out these settings: {", ".join(dropped)}.')
        return keys | {"options": _without_nulls(options)}, notes

    def _server(self, judge: str) -> tuple[dict[str, Any], list[str]]:
        if not self.name:
            note = f'The log does not name the model behind "{judge}": set model in its judge file.'
            return {"model": "MODEL"}, [note]
        known, served = _at_provider(self.name), _served_name(self.name)
        provider = (known or "").partition("/")[0]
        if known and self.base_url and _PLAIN_ADDRESS.fullmatch(self.base_url) and provider != "gemini":
            is_plain = provider == "openai" and known == f"openai/{served}" and not self.hosted
            note = f'The judge file for "{judge}" calls {self.base_url}, as the log did.'
            return {"model": served if is_plain else known, "base_url": self.base_url}, [note]
        if known and not self.base_url and (self.hosted or provider == "ollama"):
            return {"model": known}, []
        note = (
            f'The log gives no usable address for "{self.name}", so the judge file for "{judge}" calls no '
            f"server until you give {option('base_url')}"
        )
        return {"model": served}, [note + (f', or set model = "{known}" in it.' if known else ".")]


def _at_provider(model: str) -> str | None:
    """The model as `--judge` names it, if voirdire knows its provider."""
    provider, _, rest = model.partition("/")
    if rest:
        return f"{_PROVIDERS[provider]}/{rest}" if provider in _PROVIDERS and not _CLOUD.match(rest) else None
    return next((f"{known}/{model}" for family, known in _FAMILIES.items() if re.match(family, model)), None)


def _served_name(model: str) -> str:
    """A name with no provider in it, which a judge refuses until it is given an address."""
    name = _CLOUD.sub("", model.partition("/")[2]) or model
    return name.rpartition("/")[2] if name.partition("/")[0] in _PROVIDERS else name


def _without_nulls(value: Any) -> Any:
    """TOML has no null."""
    if isinstance(value, dict):
        return {key: _without_nulls(part) for key, part in value.items() if part is not None}
    return [_without_nulls(part) for part in value if part is not None] if isinstance(value, list) else value

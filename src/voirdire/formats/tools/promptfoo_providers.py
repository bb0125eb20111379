"""What promptfoo's results say of the provider that graded an assertion."""

import re
from typing import Any

from voirdire.formats.tools.base import Record
from voirdire.formats.tools.grader_models import GraderModel

_API_KINDS = ("chat", "messages", "responses", "completion")
_OPTIONS = (
    *("temperature", "top_p", "top_k", "seed", "stop", "stop_sequences", "frequency_penalty"),
    *("presence_penalty", "max_tokens", "max_completion_tokens", "reasoning_effort", "verbosity", "thinking"),
)
_DEFAULTS = {"temperature": 0, "max_tokens": 1024}
_HAVE_DEFAULTS = ("openai", "azure", "azureopenai", "openrouter", "anthropic")
# promptfoo sends these neither a temperature nor max_tokens.
_REASONING_MODEL = re.compile(r"(?:^|[/:])(?:gpt-[5-9]|o\d)")
_NOT_GENERATION = re.compile(
    r"api[A-Z]\w*|basePath|organization|omitDefaults|maxRetries|\w*[cC]ost|showThinking"
)
# Only the public services answer with these.
_HOSTED_HEADERS = {"openai": "openai-organization", "anthropic": "anthropic-organization-id"}


def grader_model(assertion: Record, outcome: Record | None, result: Record, env: Record) -> GraderModel:
    """The assertion's grader. `env` is that of the configuration; the shell's is not in the results."""
    stated = _provider(assertion, result)
    provider, *rest = (p for p in (stated.text("id", "modelName") or "").split(":") if p not in _API_KINDS)
    name = f"{provider}/{':'.join(rest)}" if rest else provider
    if not name:
        return GraderModel(None)
    # An object that was logged after loading has a model's name and no provider's.
    provider = provider if rest else "openai"
    config = stated.child("config")
    address = _address(provider, config, Record(env.fields | stated.child("env").fields, env.file))
    headers = outcome.child("metadata").child("http").child("headers").fields if outcome else {}
    # OpenRouter's address can only be changed in the provider's own configuration.
    hosted = _HOSTED_HEADERS.get(provider) in headers or (provider == "openrouter" and not address)
    return GraderModel(name, hosted, address, *_settings(provider, name, config))


def _provider(assertion: Record, result: Record) -> Record:
    named = assertion.raw("provider") or result.child("testCase").child("options").raw("provider")
    if isinstance(named, dict):
        named = named.get("text", named)
    fields = named if isinstance(named, dict) else {"id": named} if isinstance(named, str) else {}
    return Record(fields, result.file, result.row, "provider.")


def _address(provider: str, config: Record, env: Record) -> str | None:
    prefix = provider.upper()
    if host := config.text("apiHost") or env.text(f"{prefix}_API_HOST"):
        return f"https://{host}/v1"
    return config.text("apiBaseUrl") or env.text(f"{prefix}_API_BASE_URL", f"{prefix}_BASE_URL")


def _settings(provider: str, model: str, config: Record) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The settings as a request spells them, promptfoo's defaults included, and the names of the rest."""
    given = {name: value for name, value in config.fields.items() if not _NOT_GENERATION.fullmatch(name)}
    options: dict[str, Any] = {}
    if provider in _HAVE_DEFAULTS and not config.raw("omitDefaults") and "thinking" not in given:
        options |= _DEFAULTS
    options |= {name: given.pop(name) for name in _OPTIONS if name in given}
    if _REASONING_MODEL.search(model):
        options = {name: value for name, value in options.items() if name not in _DEFAULTS}
    if isinstance(given.get("response_format"), dict):
        options["response_format"] = given.pop("response_format")
    if given.pop("passthrough", None):
        options |= config.child("passthrough").fields
    return options, tuple(given)

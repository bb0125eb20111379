"""Keeping keys out of everything that is stored or shown."""

import os
import re
from base64 import b64encode
from dataclasses import dataclass
from functools import cached_property
from typing import Literal
from urllib.parse import parse_qsl, unquote, urlsplit

from voirdire.errors import InputError
from voirdire.judges.schema import JudgeSpec, Price

# The key for a server named with --base-url, where a provider's own key must not go.
OWN_KEY = "VOIRDIRE_API_KEY"
AZURE_KEY = "AZURE_OPENAI_API_KEY"
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")


@dataclass(frozen=True)
class Provider:
    url: str
    keys: tuple[str, ...] = ()
    url_variable: str = ""
    protocol: Literal["openai", "anthropic"] = "openai"
    price_list: str | None = None
    limit: int = 4096


PROVIDERS = {
    "openai": Provider(
        "https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", "openai", "openai"
    ),
    "anthropic": Provider(
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
        "anthropic",
        "anthropic",
    ),
    # Small local models can ramble until they are stopped, at a few tokens a second.
    "ollama": Provider("http://127.0.0.1:11434/v1", url_variable="OLLAMA_HOST", limit=1024),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        price_list="google",
    ),
    "openrouter": Provider("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), price_list="openrouter"),
}
PROVIDER_KEYS = frozenset({AZURE_KEY, *(name for provider in PROVIDERS.values() for name in provider.keys)})


@dataclass(frozen=True)
class Endpoint:
    """A model at an address. It names the variables that hold its key, and never holds the key."""

    label: str
    provider: Provider
    model: str
    url: str
    key_variables: tuple[str, ...]
    needs_key: bool
    is_provider_url: bool  # the address is the provider's, by default or by the user's environment
    price: Price | None = None
    timeout: float | None = None

    @cached_property
    def address(self) -> str:
        """The URL without a password or query, fit to be shown."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @cached_property
    def identity(self) -> str:
        return f"{self.provider.protocol} {self.address} {self.model}"

    @cached_property
    def hosted(self) -> bool:
        """Whether this is the provider's public service."""
        return bool(self.provider.keys) and _origin(self.url) == _origin(self.provider.url)

    @cached_property
    def is_ollama(self) -> bool:
        ollama = PROVIDERS["ollama"]
        return self.provider is ollama or _origin(self.url)[2] == _origin(ollama.url)[2]

    @property
    def limit_name(self) -> str:
        # OpenAI's reasoning models refuse the old name, and many other servers ignore the new one.
        return (
            "max_completion_tokens" if self.hosted and self.provider is PROVIDERS["openai"] else "max_tokens"
        )

    def key(self) -> str | None:
        """The key to send; None where the server may need none."""
        for name in self.key_variables:
            if key := os.environ.get(name, "").strip():
                if not (key.isascii() and key.isprintable()):
                    raise InputError(f"{name} holds characters that no key has. Copy the key again.")
                return key
        if self.needs_key:
            raise InputError(f"{self.label} needs a key. Set {self.key_variables[0]} in the environment.")
        return None


def endpoint_of(spec: JudgeSpec) -> Endpoint:
    label = spec.model or ""
    provider, model = _split(label, spec.base_url)
    home = _home(provider)
    url = _tidied(spec.base_url, provider, "the base URL") if spec.base_url else home
    is_provider_url = _origin(url) in (_origin(home), _origin(provider.url))
    variables: tuple[str, ...]
    if spec.api_key_env:
        variables, needed = (spec.api_key_env,), True
    elif is_provider_url and provider.keys:
        variables, needed = provider.keys, not spec.base_url or _origin(url) == _origin(provider.url)
    elif (urlsplit(url).hostname or "").endswith(_AZURE_HOSTS):
        variables, needed = (AZURE_KEY, OWN_KEY), True
    else:
        variables, needed = (OWN_KEY,) if spec.base_url else (), False
    return Endpoint(label, provider, model, url, variables, needed, is_provider_url, spec.price, spec.timeout)


def _split(label: str, base_url: str | None) -> tuple[Provider, str]:
    prefix, _, model = label.partition("/")
    if prefix in PROVIDERS and model.strip():
        return PROVIDERS[prefix], model
    if base_url and label.strip() and prefix not in PROVIDERS:
        return PROVIDERS["openai"], label
    raise InputError(
        f'"{label}" is not provider/MODEL, a .toml file or file.py:function. The providers are '
        f"{', '.join(PROVIDERS)}; for any other server add --base-url."
    )


def _home(provider: Provider) -> str:
    given = os.environ.get(provider.url_variable, "").strip()
    if not given:
        return provider.url
    if provider is PROVIDERS["ollama"] and "://" not in given:
        # Ollama's own forms: host, host:port and :port.
        host, slash, path = given.partition("/")
        host = f"127.0.0.1{host}" if host.startswith(":") else host
        given = f"http://{host}{'' if ':' in host.rpartition(']')[2] else ':11434'}{slash}{path}"
    return _tidied(given, provider, provider.url_variable)


def _tidied(url: str, provider: Provider, source: str) -> str:
    """`url` as the provider's SDK wants it."""
    try:
        parts = urlsplit(url.strip())
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or not url.strip().isprintable() or " " in url.strip():
        raise InputError(f"{source} is not an http or https address. Write it like http://127.0.0.1:8000/v1.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    if provider.protocol == "anthropic":
        path = path.removesuffix("/messages").removesuffix("/v1")
    elif provider is PROVIDERS["ollama"] and not path.endswith("/v1"):
        path += "/v1"
    elif not path and (parts.hostname or "").endswith(_AZURE_HOSTS):
        path = "/openai/v1"
    return parts._replace(path=path, fragment="").geturl()


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


_SECRET_NAME = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
# Placeholders such as EMPTY, ollama or 1234 are also words and numbers, which replies must keep.
_PLACEHOLDER = re.compile(r"[A-Za-z]{0,7}|[\d.]{0,7}|.{0,3}")
_LONGEST_ERROR = 300


class Redactor:
    """Blanks the keys in use, and the value of any variable that is named like one."""

    def __init__(self) -> None:
        self._secrets: list[str] = []
        self._add(*(value for name, value in os.environ.items() if _SECRET_NAME.search(name)))

    def learn(self, endpoint: Endpoint) -> None:
        parts = urlsplit(endpoint.url)
        self._add(*(os.environ.get(name, "") for name in endpoint.key_variables))
        self._add(*(value for name, value in parse_qsl(parts.query) if name != "api-version"))
        if parts.password:
            login = unquote(f"{parts.username}:{parts.password}")
            self._add(parts.password, unquote(parts.password), b64encode(login.encode()).decode())

    def _add(self, *values: str) -> None:
        found = {value.strip() for value in values if not _PLACEHOLDER.fullmatch(value.strip())}
        self._secrets = sorted({*self._secrets, *found}, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        # JSON can spell half of a surrogate pair, which no table can hold.
        return text if text.isascii() else text.encode(errors="replace").decode()

    def line(self, text: str) -> str:
        """Someone else's error as one short, printable line."""
        words = self.text(text)[: 10 * _LONGEST_ERROR].split()
        line = "".join(character for character in " ".join(words) if character.isprintable())
        return line if len(line) <= _LONGEST_ERROR else line[:_LONGEST_ERROR] + "…"

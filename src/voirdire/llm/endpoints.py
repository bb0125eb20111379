"""A model at an address, which key may be sent there, and keeping keys out of all that is stored or shown."""

import os
import re
from base64 import b64encode
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated
from urllib.parse import parse_qsl, quote_plus, unquote, urlsplit

from pydantic import BaseModel, ConfigDict, Field

from voirdire.embedded_json import encodable
from voirdire.errors import InputError

# The key for a server that the user named, where a provider's own key must not go.
OWN_KEY = "VOIRDIRE_API_KEY"
_Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(BaseModel):
    """US dollars for a million tokens."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    input: _Dollars
    output: _Dollars
    cached: _Dollars | None = None
    cache_write: _Dollars | None = None


@dataclass(frozen=True)
class Provider:
    """A service that a model string can name, as `openai` in `openai/MODEL`."""

    url: str
    keys: tuple[str, ...] = ()  # the environment variables that may hold its key
    url_variable: str = ""
    protocol: str = "openai"  # the name of a `WireProtocol`
    price_list: str | None = None  # its id in genai-prices
    batch_price_share: float = 1.0
    limit: int = 4096  # the default for the tokens of a reply
    limit_name: str = "max_tokens"  # what its public service calls that limit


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
    is_ollama: bool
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
        return bool(self.provider.keys) and origin(self.url) == origin(self.provider.url)

    def key(self) -> str | None:
        """Return the key to send; None where the server may need none."""
        for name in self.key_variables:
            if key := os.environ.get(name, "").strip():
                if not (key.isascii() and key.isprintable()):
                    raise InputError(f"{name} holds characters that no key has. Copy the key again.")
                return key
        if self.needs_key:
            raise InputError(f"{self.label} needs a key. Set {self.key_variables[0]} in the environment.")
        return None


def origin(url: str) -> tuple[str, str | None, int]:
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
        query = [value for name, value in parse_qsl(parts.query) if name != "api-version"]
        self._add(*query, *map(quote_plus, query))
        if secret := parts.password or parts.username:
            login = unquote(f"{parts.username}:{parts.password or ''}")
            self._add(secret, unquote(secret), b64encode(login.encode()).decode())

    def _add(self, *values: str) -> None:
        found = {value.strip() for value in values if not _PLACEHOLDER.fullmatch(value.strip())}
        self._secrets = sorted({*self._secrets, *found}, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return encodable(text)

    def line(self, text: str) -> str:
        """Return someone else's error as one short, printable line."""
        words = self.text(text)[: 10 * _LONGEST_ERROR].split()
        line = "".join(character for character in " ".join(words) if character.isprintable())
        return line if len(line) <= _LONGEST_ERROR else line[:_LONGEST_ERROR] + "…"

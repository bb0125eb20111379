"""One request over the provider's official SDK, with no retry and no credentials but those meant for it."""

import asyncio
import json
import os
from functools import cache
from importlib import import_module
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2

from voirdire.llm.calls import Call, Reply
from voirdire.llm.endpoints import Endpoint
from voirdire.llm.protocols.base import MalformedReply, body_of, path_of, reply_of
from voirdire.llm.retries import CallError, ErrorKind, classify_error

_CONNECT_SECONDS = 5.0
_SDK_URLS = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL")
_tls = cache(httpx2.create_ssl_context)


class ClientPool:
    """The connections to one endpoint.

    Each call in flight has a client of its own: a shared pool scans all its connections on every request.
    """

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._endpoint = endpoint
        self._timeout = endpoint.timeout or timeout
        self._key = endpoint.key()
        self._sdk: Any = import_module(endpoint.provider.protocol)
        self._may_lack_v1 = endpoint.provider.protocol == "openai" and not urlsplit(endpoint.url).path
        self._prefix = ""
        self._all: list[Any] = []
        self._idle = [self._client()]

    async def send(self, call: Call) -> Reply | CallError:
        client, prefix = self._idle.pop() if self._idle else self._client(), self._prefix
        try:
            # The SDK's timeout is for each read, which a server that drips bytes never trips.
            async with asyncio.timeout(self._timeout):
                # `post` skips the typed models, which are slow and trust the server's shapes.
                content = json.dumps(body_of(call)).encode()
                response = await client.post(prefix + path_of(call), cast_to=httpx2.Response, content=content)
        except self._sdk.APIStatusError as error:
            response = error.response
        except TimeoutError:
            return CallError(ErrorKind.TIMEOUT, f"no reply within {self._timeout:g} s")
        except (self._sdk.APIConnectionError, httpx2.HTTPError, OSError) as error:
            cause = error.__cause__ or error
            closed = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
            return CallError(
                ErrorKind.UNREACHABLE if closed else ErrorKind.TRANSIENT, str(cause) or type(cause).__name__
            )
        finally:
            self._idle.append(client)
        if response.status_code in (404, 405) and self._may_lack_v1 and not prefix:
            # Most servers answer under /v1, which is easy to leave off the address.
            self._prefix = "/v1"
            return CallError(ErrorKind.TRANSIENT, "nothing is served there without /v1")
        return _outcome(call, response)

    @property
    def first(self) -> Any:
        """An SDK client, for requests that go one at a time."""
        return self._all[0]

    async def close(self) -> None:
        for client in self._all:
            await client.close()

    def _client(self) -> Any:
        endpoint, parts = self._endpoint, urlsplit(self._endpoint.url)
        settings = {
            # Given no key, the SDKs would take one from the environment, whatever the address.
            "api_key": self._key or "none",
            "base_url": parts._replace(query="").geturl(),
            "default_query": dict(parse_qsl(parts.query)),
            "default_headers": {}
            if endpoint.is_provider_url and endpoint.provider.url_variable in _SDK_URLS
            else self._headers(),
            "max_retries": 0,
            "timeout": httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            # A redirect would take the user's data to an address that they did not name.
            "http_client": httpx2.AsyncClient(verify=_tls(), follow_redirects=False),
        }
        if endpoint.provider.protocol == "anthropic":
            client = self._sdk.AsyncAnthropic(**settings, open_telemetry=False)
        else:
            client = self._sdk.AsyncOpenAI(**settings)
        self._all.append(client)
        return client

    def _headers(self) -> dict[str, Any]:
        """For a server that is not the SDK's own: none of the headers that it takes from the environment."""
        protocol = self._endpoint.provider.protocol
        lines = os.environ.get(f"{protocol.upper()}_CUSTOM_HEADERS", "").split("\n")
        ambient = [line.partition(":")[0].strip() for line in lines if ":" in line]
        own = {"Authorization": f"Bearer {self._key or 'none'}"}
        if self._key and protocol == "anthropic":
            own["X-Api-Key"] = self._key
        elif self._key and "/openai/" in f"{urlsplit(self._endpoint.url).path}/":
            own["api-key"] = self._key  # Azure's older routes read only this one.
        omitted = dict.fromkeys((*ambient, "OpenAI-Organization", "OpenAI-Project"), self._sdk.Omit())
        taken = {name.lower() for name in own}
        return {name: omit for name, omit in omitted.items() if name.lower() not in taken} | own


def response_body(response: httpx2.Response) -> Any:
    """Its JSON, or its text if it has none."""
    try:
        return json.loads(response.content)
    except (ValueError, RecursionError):
        return response.text


def _outcome(call: Call, response: httpx2.Response) -> Reply | CallError:
    body = response_body(response)
    if response.is_success and isinstance(body, dict) and not body.get("error"):
        try:
            return reply_of(call, body)
        except MalformedReply as error:
            return CallError(ErrorKind.TRANSIENT, str(error))
    return classify_error(call, response.status_code, body, response.headers)

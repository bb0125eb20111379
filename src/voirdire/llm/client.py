"""One request over the provider's official SDK, with no retry and no credentials but those meant for it."""

import asyncio
import json
import os
from functools import cache
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2
from socksio import SOCKSError

from voirdire.errors import InputError
from voirdire.llm.calls import Call, Reply
from voirdire.llm.endpoints import Endpoint
from voirdire.llm.protocols import protocol_of
from voirdire.llm.protocols.base import response_body
from voirdire.llm.retries import CallError, ErrorKind, outcome_of

_CONNECT_SECONDS = 5.0
_tls = cache(httpx2.create_ssl_context)


def _http_client() -> httpx2.AsyncClient:
    """Return a client with the certificates and proxies that the environment names."""
    try:
        # A redirect would take the user's data to an address that they did not name.
        return httpx2.AsyncClient(verify=_tls(), follow_redirects=False)
    except OSError as error:
        raise InputError(
            f"the certificates cannot be read ({error.strerror or error}). "
            "Check SSL_CERT_FILE and SSL_CERT_DIR in the environment."
        ) from error
    except (ValueError, httpx2.InvalidURL):
        # Not quoted or chained: a proxy's address may hold a password.
        raise InputError(
            "a proxy setting cannot be used. Check ALL_PROXY, HTTPS_PROXY, HTTP_PROXY and NO_PROXY in the "
            "environment, in lower case too: a proxy starts with http://, https://, socks5:// or socks5h://."
        ) from None


class ClientPool:
    """The connections to one endpoint.

    Each call in flight has a client of its own: a shared pool scans all its connections on every request.
    """

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._endpoint = endpoint
        self._timeout = endpoint.timeout or timeout
        self._key = endpoint.key()
        self._protocol = protocol_of(endpoint.provider)
        self._sdk = self._protocol.sdk
        self._prefix = ""
        self._all: list[Any] = []
        self._idle = [self._client()]

    async def send(self, call: Call) -> Reply | CallError:
        client, prefix = self._idle.pop() if self._idle else self._client(), self._prefix
        try:
            # The SDK's timeout is for each read, which a server that drips bytes never trips.
            async with asyncio.timeout(self._timeout):
                # `post` skips the typed models, which are slow and trust the server's shapes.
                content = json.dumps(self._protocol.body(call)).encode()
                path = prefix + (self._protocol.embeddings_path if call.embeds else self._protocol.chat_path)
                response = await client.post(path, cast_to=httpx2.Response, content=content)
        except self._sdk.APIStatusError as error:
            response = error.response
        except TimeoutError:
            return CallError(ErrorKind.TIMEOUT, f"no reply within {self._timeout:g} s", may_be_billed=True)
        except (self._sdk.APIConnectionError, httpx2.HTTPError, OSError, SOCKSError) as error:
            cause = error.__cause__ or error
            if isinstance(cause, SOCKSError):
                return CallError(ErrorKind.UNREACHABLE, f"the SOCKS proxy does not answer as one: {cause}")
            closed = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
            kind = ErrorKind.UNREACHABLE if closed else ErrorKind.TRANSIENT
            return CallError(kind, str(cause) or type(cause).__name__, may_be_billed=not closed)
        finally:
            self._idle.append(client)
        status, usual = response.status_code, self._protocol.usual_prefix
        if status in (404, 405) and usual and not prefix and not urlsplit(self._endpoint.url).path:
            # Most servers answer under /v1, which is easy to leave off the address.
            self._prefix = usual
            return CallError(ErrorKind.TRANSIENT, f"nothing is served there without {usual}")
        return outcome_of(call, self._protocol, status, response_body(response), response.headers)

    async def close(self) -> None:
        for client in self._all:
            await client.close()

    def _client(self) -> Any:
        endpoint, parts = self._endpoint, urlsplit(self._endpoint.url)
        is_sdks_own = endpoint.is_provider_url and endpoint.provider is self._protocol.provider
        settings = {
            # Given no key, the SDKs would take one from the environment, whatever the address.
            "api_key": self._key or "none",
            "base_url": parts._replace(query="").geturl(),
            "default_query": dict(parse_qsl(parts.query)),
            "default_headers": {} if is_sdks_own else self._headers(),
            "max_retries": 0,
            "timeout": httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            "http_client": _http_client(),
        }
        self._all.append(self._protocol.client(settings))
        return self._all[-1]

    def _headers(self) -> dict[str, Any]:
        """For a server that is not the SDK's own: none of the headers that it takes from the environment."""
        lines = os.environ.get(f"{self._protocol.name.upper()}_CUSTOM_HEADERS", "").split("\n")
        ambient = [line.partition(":")[0].strip() for line in lines if ":" in line]
        own = {"Authorization": f"Bearer {self._key or 'none'}"}
        if self._key:
            own |= self._protocol.key_headers(self._key, self._endpoint.url)
        omitted = dict.fromkeys((*ambient, *self._protocol.account_headers), self._sdk.Omit())
        taken = {name.lower() for name in own}
        return {name: omit for name, omit in omitted.items() if name.lower() not in taken} | own

"""From a model string and a base URL to an `Endpoint`."""

import os
from urllib.parse import urlsplit

from voirdire.errors import InputError
from voirdire.llm.endpoints import OWN_KEY, Endpoint, Price, Provider, origin
from voirdire.llm.protocols import PROTOCOLS, protocol_of
from voirdire.spelling import option

AZURE_KEY = "AZURE_OPENAI_API_KEY"
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")

PROVIDERS = {
    **{protocol.name: protocol.provider for protocol in PROTOCOLS},
    # Small local models can ramble until they are stopped, at a few tokens a second.
    "ollama": Provider("http://127.0.0.1:11434/v1", url_variable="OLLAMA_HOST", limit=1024),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        price_list="google",
    ),
    "openrouter": Provider("https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",), price_list="openrouter"),
}
_OLLAMA = PROVIDERS["ollama"]
PROVIDER_KEYS = frozenset({AZURE_KEY, *(name for provider in PROVIDERS.values() for name in provider.keys)})


def resolve_endpoint(
    label: str, base_url: str | None, api_key_env: str | None, price: Price | None, timeout: float | None
) -> Endpoint:
    """Return the endpoint for `provider/MODEL`, or for any model's name at `base_url`."""
    provider, model = _parse_label(label, base_url)
    default_url = _provider_url(provider)
    url = _normalized(base_url, provider, "the base URL") if base_url else default_url
    is_provider_url = origin(url) in (origin(default_url), origin(provider.url))
    variables: tuple[str, ...]
    if api_key_env:
        variables, needed = (api_key_env,), True
    elif is_provider_url and provider.keys:
        variables, needed = provider.keys, not base_url or origin(url) == origin(provider.url)
    elif (urlsplit(url).hostname or "").endswith(_AZURE_HOSTS):
        variables, needed = (AZURE_KEY, OWN_KEY), True
    else:
        variables, needed = (OWN_KEY,) if base_url else (), False
    is_ollama = provider is _OLLAMA or origin(url)[2] == origin(_OLLAMA.url)[2]
    return Endpoint(
        label, provider, model, url, variables, needed, is_provider_url, is_ollama, price, timeout
    )


def _parse_label(label: str, base_url: str | None) -> tuple[Provider, str]:
    prefix, _, model = label.partition("/")
    if prefix in PROVIDERS and model.strip():
        return PROVIDERS[prefix], model
    if base_url and label.strip() and prefix not in PROVIDERS:
        return PROVIDERS["openai"], label
    raise InputError(
        f'"{label}" is not provider/MODEL, a .toml file or file.py:function. The providers are '
        f"{', '.join(PROVIDERS)}; for any other server add {option('base_url')}."
    )


def _provider_url(provider: Provider) -> str:
    given = os.environ.get(provider.url_variable, "").strip()
    if not given:
        return provider.url
    if provider is _OLLAMA and "://" not in given:
        # Ollama's own forms: host, host:port and :port.
        host, slash, path = given.partition("/")
        host = f"127.0.0.1{host}" if host.startswith(":") else host
        given = f"http://{host}{'' if ':' in host.rpartition(']')[2] else ':11434'}{slash}{path}"
    return _normalized(given, provider, provider.url_variable)


def _normalized(url: str, provider: Provider, source: str) -> str:
    """Return `url` as the provider's SDK wants it."""
    try:
        parts = urlsplit(url.strip())
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or not url.strip().isprintable() or " " in url.strip():
        raise InputError(f"{source} is not an http or https address. Write it like http://127.0.0.1:8000/v1.")
    protocol = protocol_of(provider)
    path = protocol.base_path(parts.path.rstrip("/").removesuffix("/chat/completions"))
    if provider is _OLLAMA and not path.endswith("/v1"):
        path += "/v1"
    elif not path and protocol.usual_prefix and (parts.hostname or "").endswith(_AZURE_HOSTS):
        path = f"/openai{protocol.usual_prefix}"
    return parts._replace(path=path, fragment="").geturl()

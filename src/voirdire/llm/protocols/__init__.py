"""The wire protocols. To add one, subclass `WireProtocol` in a new file and list it in `PROTOCOLS`."""

from voirdire.llm.endpoints import Provider
from voirdire.llm.protocols.anthropic import AnthropicProtocol
from voirdire.llm.protocols.base import WireProtocol
from voirdire.llm.protocols.openai import OpenAIProtocol

PROTOCOLS: list[WireProtocol] = [
    OpenAIProtocol(),
    AnthropicProtocol(),
]


def protocol_of(provider: Provider) -> WireProtocol:
    return next(protocol for protocol in PROTOCOLS if protocol.name == provider.protocol)

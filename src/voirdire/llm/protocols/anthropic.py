"""Anthropic's messages and message batches."""

from collections.abc import Collection
from datetime import datetime
from typing import Any
from urllib.parse import quote

from voirdire.llm.calls import Call, Reply
from voirdire.llm.endpoints import Provider
from voirdire.llm.protocols.base import (
    CACHE_CONTROL,
    BatchStatus,
    ResultLine,
    WireProtocol,
    content_text,
    finish_error,
    inner_error,
    message_content,
    token_count,
)

# An error in a batch has a type and no status.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
}


class AnthropicProtocol(WireProtocol):
    name = "anthropic"
    provider = Provider(
        "https://api.anthropic.com",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
        protocol=name,
        price_list="anthropic",
        batch_price_share=0.5,
    )
    chat_path = "/v1/messages"
    requires_max_tokens = True
    batch_path, batch_cursor = "/v1/messages/batches", "after_id"
    batch_limits = (100_000, 255_000_000)

    def base_path(self, path: str) -> str:
        return path.removesuffix("/messages").removesuffix("/v1")

    def client(self, settings: dict[str, Any]) -> Any:
        return self.sdk.AsyncAnthropic(**settings, open_telemetry=False)

    def key_headers(self, key: str, url: str) -> dict[str, str]:
        return {"X-Api-Key": key}

    def body(self, call: Call) -> dict[str, Any]:
        system = [message.content for message in call.messages if message.role == "system"]
        turns = [
            {"role": turn.role, "content": message_content(turn, CACHE_CONTROL)}
            for turn in call.messages
            if turn.role != "system"
        ]
        body = {"model": call.endpoint.model, **call.options, "messages": turns}
        return {**body, "system": "\n\n".join(system)} if system else body

    def _parse_reply(self, call: Call, body: Any) -> Reply:
        usage = body.get("usage") or {}
        cached = token_count(usage, "cache_read_input_tokens")
        written = token_count(usage, "cache_creation_input_tokens")
        error = finish_error(body.get("stop_reason"))
        if not body["content"] and not error:
            raise ValueError("no content")
        return Reply(
            text=content_text(body["content"]),
            error=error,
            input_tokens=token_count(usage, "input_tokens") + cached + written,
            cached_tokens=cached,
            cache_write_tokens=written,
            output_tokens=token_count(usage, "output_tokens"),
        )

    def batch_request(self, call: Call) -> dict[str, Any]:
        return {"params": self.body(call)}

    def batch_result(self, row: dict[str, Any]) -> ResultLine | None:
        if not isinstance(result := row.get("result"), dict):
            return None
        if result.get("type") == "succeeded":
            return ResultLine(row["custom_id"], self, 200, result.get("message"))
        error = inner_error(result.get("error"))
        status = _STATUSES.get(str(error.get("type")), 500)
        ending = {"expired": "expired", "canceled": "was cancelled"}.get(str(result.get("type")))
        return ResultLine(row["custom_id"], self, status, {"error": error}, ending)

    async def prepare_batch(self, client: Any, tag: str, lines: Collection[bytes]) -> dict[str, Any]:
        return {"content": b'{"requests":[' + b",".join(lines) + b"]}"}

    def batch_status(self, batch: Any) -> BatchStatus:
        status = batch["processing_status"]
        # Not its results_url, which would take the key to whatever address the server names.
        results = f"{self.batch_path}/{quote(batch['id'], safe='')}/results"
        return BatchStatus(status, status == "ended", () if batch.get("archived_at") else (results,))

    def batch_created_at(self, batch: Any) -> float:
        return datetime.fromisoformat(batch["created_at"]).timestamp()

    def batch_matches(self, batch: Any, tag: str, size: int) -> bool:
        # It has no metadata. A wrong guess gives no wrong verdict, since a custom_id is a request's hash.
        return bool(sum(batch["request_counts"].values()) == size)

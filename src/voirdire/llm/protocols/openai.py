"""OpenAI's chat completions, embeddings and batches, which most other servers speak too."""

import json
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import quote, urlsplit

from voirdire.llm.calls import Call, Reply, estimate_tokens
from voirdire.llm.endpoints import Provider
from voirdire.llm.logprobs import NO_LOGPROBS, tokens_in
from voirdire.llm.protocols.base import (
    CACHE_CONTROL,
    CUT_OFF,
    REFUSED,
    BatchStatus,
    ResultLine,
    WireProtocol,
    content_text,
    finish_error,
    inner_error,
    message_content,
    response_body,
    token_count,
)

_BATCHED_PATH = "/v1/chat/completions"
# Servers that break off a reply give one of these, and answer 200 all the same.
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")
_CACHE_OPTIONS = "prompt_cache_options"
_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
# Azure spells GPT-3.5 as gpt-35.
_GPT_VERSION = re.compile(r"(?:ft:)?gpt-(?!35)(\d+)(?:\.(\d+))?")
_FIRST_WITH_BREAKPOINTS = (5, 6)


class OpenAIProtocol(WireProtocol):
    name = "openai"
    provider = Provider(
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        "OPENAI_BASE_URL",
        protocol=name,
        price_list="openai",
        batch_price_share=0.5,
        # OpenAI's reasoning models refuse the old name, and many other servers ignore the new one.
        limit_name="max_completion_tokens",
    )
    chat_path, embeddings_path = "/chat/completions", "/embeddings"
    has_temperature = has_logprobs = True
    account_headers = ("OpenAI-Organization", "OpenAI-Project")
    usual_prefix = "/v1"
    batch_path, batch_cursor = "/batches", "after"
    batch_limits = (50_000, 199_000_000)

    def client(self, settings: dict[str, Any]) -> Any:
        return self.sdk.AsyncOpenAI(**settings)

    def key_headers(self, key: str, url: str) -> dict[str, str]:
        # Azure's older routes read only this one.
        return {"api-key": key} if "/openai/" in f"{urlsplit(url).path}/" else {}

    def body(self, call: Call) -> dict[str, Any]:
        body = {"model": call.endpoint.model, **call.options}
        if call.embeds:
            return {**body, "input": [message.content for message in call.messages]}
        marker: dict[str, Any] = {}
        if call.endpoint.hosted and call.endpoint.model.startswith("anthropic/"):
            # OpenRouter passes cache markers on to Anthropic, which caches nothing without them.
            marker = CACHE_CONTROL
        elif call.messages[-1].shared and self._takes_breakpoints(call):
            marker = _BREAKPOINT
            # The implicit breakpoint would also write, at a surcharge, the end that no other call has.
            body.setdefault(_CACHE_OPTIONS, {"mode": "explicit"})
        turns = [{"role": turn.role, "content": message_content(turn, marker)} for turn in call.messages]
        return {**body, "messages": turns}

    def _takes_breakpoints(self, call: Call) -> bool:
        """OpenAI's newer models do, and so does any server for which the user has set the cache's options."""
        endpoint, name = call.endpoint, _GPT_VERSION.match(call.endpoint.model)
        is_new = name is not None and (int(name[1]), int(name[2] or 0)) >= _FIRST_WITH_BREAKPOINTS
        is_openai = endpoint.provider is self.provider and endpoint.is_provider_url
        return (is_new and is_openai) or _CACHE_OPTIONS in call.options

    def _parse_reply(self, call: Call, body: Any) -> Reply:
        if call.embeds:
            return _parse_embeddings(call, body)
        choice = body["choices"][0]
        finish = choice.get("finish_reason")
        # OpenRouter gives the reason of the provider behind it too.
        error = finish_error(finish) or finish_error(choice.get("native_finish_reason"))
        if error != REFUSED and (finish in _BROKEN_OFF or choice.get("error")):
            raise ValueError(finish)
        # Gemini sends no message where its filter or its thinking left nothing.
        message = (choice.get("message") or {}) if error else choice["message"]
        usage = body.get("usage") or {}
        details = usage.get("prompt_tokens_details") or {}
        read = token_count(usage, "prompt_tokens")
        cached = min(read, token_count(details, "cached_tokens"))
        # `reasoning` and `reasoning_content` are the model's drafts, and never its verdict.
        text = content_text(message.get("refusal") or message.get("content"))
        # A judge whose options force a tool gives its verdict as that tool's arguments.
        arguments = [tool["function"]["arguments"] for tool in message.get("tool_calls") or ()]
        # Gemini bills thinking as output, and counts it only in the total.
        written = max(token_count(usage, "completion_tokens"), token_count(usage, "total_tokens") - read)
        text = "\n".join([text, *arguments]).strip("\n")
        error = REFUSED if message.get("refusal") else error
        tokens = tokens_in(text, (choice.get("logprobs") or {}).get("content"))
        if call.needs_logprobs and tokens is None and text and error in (None, CUT_OFF):
            error = NO_LOGPROBS
        return Reply(
            text=text,
            error=error,
            logprobs=tokens or (),
            input_tokens=read,
            cached_tokens=cached,
            cache_write_tokens=min(read - cached, token_count(details, "cache_write_tokens")),
            output_tokens=written,
        )

    def batch_request(self, call: Call) -> dict[str, Any]:
        return {"method": "POST", "url": _BATCHED_PATH, "body": self.body(call)}

    def batch_result(self, row: dict[str, Any]) -> ResultLine | None:
        error, response = row.get("error"), row.get("response")
        if not isinstance(response, dict):
            if not error:
                return None
            response = {}
        given = response.get("status_code")
        status = given if isinstance(given, int) else 500 if error else 200
        if not error:
            # Early releases of vLLM put the completion itself under `response`.
            return ResultLine(row["custom_id"], self, status, response.get("body", response))
        error = inner_error(error)
        ending = {"batch_expired": "expired", "batch_cancelled": "was cancelled"}.get(str(error.get("code")))
        return ResultLine(row["custom_id"], self, status, {"error": error}, ending)

    async def prepare_batch(self, client: Any, tag: str, lines: Collection[bytes]) -> dict[str, Any]:
        file = (f"voirdire-{tag}.jsonl", b"\n".join([*lines, b""]))
        uploaded = await client.files.with_raw_response.create(file=file, purpose="batch")
        body = {"endpoint": _BATCHED_PATH, "completion_window": "24h", "metadata": {"voirdire": tag}}
        return {"body": {**body, "input_file_id": str(response_body(uploaded.http_response)["id"])}}

    def batch_status(self, batch: Any) -> BatchStatus:
        status, counts = batch["status"], batch.get("request_counts") or {}
        if status not in ("completed", "expired", "cancelled", "failed"):
            done = (counts.get("completed") or 0) + (counts.get("failed") or 0)
            return BatchStatus(f"{status}, {done:,} calls done" if done else str(status), ended=False)
        files = (batch.get("output_file_id"), batch.get("error_file_id"))
        paths = tuple(f"/files/{quote(file, safe='')}/content" for file in files if file)
        errors = (batch.get("errors") or {}).get("data") or [{}]
        error = (errors[0].get("message") or "no explanation") if status == "failed" else None
        return BatchStatus(status, True, paths, error)

    def batch_created_at(self, batch: Any) -> float:
        return float(batch["created_at"])

    def batch_matches(self, batch: Any, tag: str, size: int) -> bool:
        return bool((batch.get("metadata") or {}).get("voirdire") == tag)


def _parse_embeddings(call: Call, body: Any) -> Reply:
    rows = sorted(body["data"], key=lambda row: row.get("index") or 0)
    vectors = [[float(number) for number in row["embedding"]] for row in rows]
    if len(vectors) != len(call.messages) or not all(vectors):
        raise ValueError("a vector is missing")
    tokens = token_count(body.get("usage") or {}, "prompt_tokens") or estimate_tokens(call.text)
    return Reply(json.dumps(vectors), input_tokens=tokens)

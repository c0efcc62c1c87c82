"""A scripted reply in the shape of the API that was called: Claude's, OpenAI's, Gemini's or Ollama's."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from onlyif.testing.readings import as_text

if TYPE_CHECKING:
    from onlyif.testing.messages import Request


@dataclass
class ToolUse:
    name: str
    input: Any


def body_of(request: "Request", reason: str | None, said: str | ToolUse) -> dict[str, Any]:
    if "/chat/completions" in request.path:
        return _completion(request, reason, said)
    if request.path == "/api/chat":
        return _ollama(request, reason, said)
    return (_gemini if ":generateContent" in request.path else _message)(request, reason, said)


def _message(request: "Request", reason: str | None, said: str | ToolUse) -> dict[str, Any]:
    if isinstance(said, ToolUse):
        content = [
            {"type": "tool_use", "id": f"toolu_{id(request):x}", "name": said.name, "input": said.input}
        ]
    else:
        content = [{"type": "text", "text": said}] if said else []
    return {
        "id": f"msg_{id(request):x}",
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model", "scripted"),
        "content": content,
        "stop_reason": reason,
        "stop_sequence": None,
        "usage": {
            "input_tokens": request.input_tokens - request.cache_read_tokens - request.cache_write_tokens,
            "cache_read_input_tokens": request.cache_read_tokens,
            "cache_creation_input_tokens": request.cache_write_tokens,
            "output_tokens": request.output_tokens,
        },
    }


def _completion(request: "Request", reason: str | None, said: str | ToolUse) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": said}
    if isinstance(said, ToolUse):
        function = {"name": said.name, "arguments": as_text(said.input)}
        call = {"id": f"call_{id(request):x}", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
    reasons = {"max_tokens": "length", "refusal": "content_filter", "tool_use": "tool_calls"}
    return {
        "id": f"chatcmpl-{id(request):x}",
        "object": "chat.completion",
        "created": 1,
        "model": request.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": reasons.get(reason or "", "stop")}],
        "usage": {
            "prompt_tokens": request.input_tokens,
            "completion_tokens": request.output_tokens,
            "total_tokens": request.input_tokens + request.output_tokens,
        },
    }


def _ollama(request: "Request", reason: str | None, said: str | ToolUse) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": said}
    if isinstance(said, ToolUse):
        message |= {"content": "", "tool_calls": [{"function": {"name": said.name, "arguments": said.input}}]}
    # Ollama gives one reason for a reply's limit and for a full window. Only the count tells them apart.
    if reason == "max_tokens":
        request.output_tokens = request.body["options"]["num_predict"]
    reasons = {"end_turn": "stop", "tool_use": "stop", "max_tokens": "length"}
    return {
        "model": request.body["model"],
        "message": message,
        "done": True,
        "done_reason": reasons.get(reason or "", reason),
        "prompt_eval_count": request.input_tokens,
        "eval_count": request.output_tokens,
    }


def _gemini(request: "Request", reason: str | None, said: str | ToolUse) -> dict[str, Any]:
    part = (
        {"text": said} if isinstance(said, str) else {"functionCall": {"name": said.name, "args": said.input}}
    )
    finish = {"max_tokens": "MAX_TOKENS", "refusal": "SAFETY"}.get(reason or "", "STOP")
    return {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": finish}],
        "usageMetadata": {
            "promptTokenCount": request.input_tokens,
            "candidatesTokenCount": request.output_tokens,
        },
    }

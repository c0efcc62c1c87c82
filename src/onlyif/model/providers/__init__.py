"""The seam between onlyif and a model's provider: one `Request` in, one `Reply` out.

A model named `PREFIX:NAME` goes to the provider with that prefix, and any other name to Claude.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

from onlyif.flow.calls import Usage
from onlyif.flow.prompt import Effort
from onlyif.settings import Settings

PICTURE_TOKENS = 4_784


@dataclass(frozen=True)
class Text:
    text: str
    # Whether everything up to here is worth caching. A provider may ignore it.
    cached: bool = False


@dataclass(frozen=True)
class Picture:
    media_type: str
    data: bytes


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class ToolResult:
    call: ToolCall
    text: str
    failed: bool = False


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    parts: Sequence[Text | Picture | ToolResult]


@dataclass(frozen=True)
class Reply:
    text: str
    # None when the provider did not say.
    usage: Usage | None = None
    # In Claude's words: end_turn, max_tokens, refusal, tool_use and so on. None if the reply broke off.
    stop: str | None = "end_turn"
    # What the provider said about stopping, and whether it waived the charge.
    detail: str = ""
    free: bool = False
    calls: Sequence[ToolCall] = ()
    # The reply as its provider wants it back in a later request, with any signed thinking.
    original: Any = None


@dataclass(frozen=True)
class Request:
    # The model's name, without the provider's prefix.
    model: str
    messages: Sequence[Message | Reply]
    max_tokens: int
    # The caller cancels `send` after so many seconds.
    timeout: float
    headers: dict[str, str]
    effort: Effort | None = None
    # The JSON schema of the reply's text.
    schema: dict[str, Any] | None = None
    # Only `eval --baseline` has these, and only its messages hold a `Reply` or a `ToolResult`.
    system: str = ""
    tools: Sequence[Tool] = ()

    @property
    def most_input_tokens(self) -> int:
        """A high estimate, at three bytes a token."""
        parts = [part for m in self.messages for part in ([m] if isinstance(m, Reply) else m.parts)]
        texts = [self.system, json.dumps(self.schema), *(p.text for p in parts if not isinstance(p, Picture))]
        pictures = sum(isinstance(part, Picture) for part in parts)
        return sum(len(text.encode(errors="replace")) for text in texts) // 3 + pictures * PICTURE_TOKENS


class Provider(ABC):
    # As OpenTelemetry's conventions name it. By default, its prefix.
    name = ""
    # What an error tells an operator to check.
    key_setting = "the provider's key"
    address_setting = "the provider's address"

    @abstractmethod
    async def send(self, request: Request) -> Reply:
        """Make one request, with no retry. If it fails, raise a `ProviderError`, as from `of_status`."""

    async def aclose(self) -> None:  # noqa: B027
        """Close any connections."""


def _built_in(module: str, name: str) -> Callable[[Settings], Provider]:
    """Each SDK takes a second or two to import, so only the one in use is."""
    return lambda settings: getattr(import_module(f"{__name__}.{module}"), name)(settings)


CLAUDE = "anthropic"
PROVIDERS = {
    CLAUDE: _built_in("claude", "Claude"),
    "openai": _built_in("others", "OpenAI"),
    "google": _built_in("others", "Gemini"),
    "ollama": _built_in("ollama", "Ollama"),
}


def add_provider(prefix: str, make: Callable[[Settings], Provider]) -> None:
    """Serve models named `PREFIX:NAME`. Call it in a module of `workflows`, which every worker imports."""
    PROVIDERS[prefix.strip().lower()] = make


def split(model: str) -> tuple[str, str]:
    """A model's prefix and name. A colon alone makes no prefix, since Bedrock's ids have them."""
    prefix, colon, name = (part.strip() for part in model.partition(":"))
    return (prefix.lower(), name) if colon and prefix.lower() in PROVIDERS else (CLAUDE, model)


def claude_id(settings: Settings, model: str) -> str:
    """Prompts name Claude in one way for every cloud. Bedrock's own ids and ARNs pass unchanged."""
    on_bedrock = settings.provider == "bedrock" and model.startswith("claude-")
    return f"global.anthropic.{model}" if on_bedrock else model

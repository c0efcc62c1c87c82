"""Every way that an attempt can end without a reply to read, and what to do about each."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from email.utils import mktime_tz, parsedate_tz

from onlyif.flow.calls import Outcome

# Asked to wait longer than this, a call fails at once rather than hold up its conversation.
LONGEST_WAIT = 120.0


@dataclass(frozen=True)
class Failure:
    code: str
    # With {model}, {setting} (which names the model), {key} and {address} still to be filled in.
    cause: str
    retry: bool = False
    # The fault lies in this input, so no later call with it can succeed.
    permanent: bool = False
    outcome: Outcome = "failed"
    # False when the provider may have run the call, and billed it, without our hearing of it.
    free: bool = True
    # The provider is down or busy, which takes seconds to pass.
    outage: bool = False
    status: int | None = None
    retry_after: float | None = None
    # Words that are not ours, which follow the cause.
    detail: str = ""

    def saying(self, detail: object) -> "Failure":
        return replace(self, detail=str(detail))


class ProviderError(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


@contextmanager
def failing_as(failure: Failure) -> Iterator[None]:
    try:
        yield
    except ProviderError:
        raise
    except Exception as error:
        raise ProviderError(failure.saying(f"{type(error).__name__}: {error}")) from None


def _outage(code: str, cause: str, free: bool = True) -> Failure:
    return Failure(code, cause, retry=True, outage=True, free=free)


LATER = "Try again later."
TIMEOUT = Failure(
    "timeout",
    "{model} did not answer in time. Try again, or raise the prompt's timeout (for the engine's prompts, "
    "ONLYIF_ENGINE_TIMEOUT).",
    retry=True,
    free=False,
)
UNREACHABLE = _outage("unreachable", "The provider cannot be reached. Check the network and {address}.")
DISCONNECTED = _outage("disconnected", f"The connection to the provider broke. {LATER}", free=False)
NOT_A_MESSAGE = Failure(
    "not_a_message",
    "What answered is not a model's API. Check {address} and any proxy.",
    retry=True,
    free=False,
)
NOT_CONFIGURED = Failure(
    "not_configured", "The request for {model} could not be sent. Check {key} and {address}."
)
NO_CLAUDE = Failure(
    "not_configured",
    "{model} is taken for a Claude model, and Claude has no credentials. Set {key}, or start {setting} with "
    "openai:, google: or ollama:.",
)
BAD_INPUT = Failure(
    "bad_input", "The input does not fit the prompt's input type. Give new fields a default.", permanent=True
)
BAD_TEMPLATE = Failure("bad_template", "The template could not be rendered. Correct it.")
BAD_SCHEMA = Failure(
    "bad_schema",
    "{model} cannot take the schema of the prompt's output type. Run `onlyif check`, or simplify it.",
)
BAD_IMAGE = Failure("bad_image", "A photo cannot be decoded. Send another.", permanent=True)
NO_FILE = Failure(
    "image_unavailable", "An attachment could not be read. Check the content store.", retry=True
)
REFUSAL = Failure(
    "refusal", "{model} declined to answer. Reword the input, or use another model.", outcome="refused"
)
SPEND_CAP = Failure(
    "spend_cap", "The account's quota or spending cap is reached. Raise it in the provider's console."
)
BAD_KEY = Failure("bad_key", "The provider refused the key. Check {key}.")
BAD_REQUEST = Failure(
    "bad_request", "The provider cannot take this input. Change or shorten it.", permanent=True
)
SETUP = Failure(
    "setup",
    "The provider refused this account or these options for {model}. Correct what it names, "
    "and try it with `onlyif doctor`.",
)
SMALL_WINDOW = Failure(
    "setup",
    "The prompt and its reply do not fit the window of {model}. Set ONLYIF_CONTEXT_WINDOW to the server's "
    "window, so that shorter replies are asked for. If it is set, give the server a larger window.",
)
SMALL_OLLAMA_WINDOW = Failure(
    "setup",
    "The prompt and its reply do not fit the window of {model}. Raise ONLYIF_CONTEXT_WINDOW. If "
    "`ollama show` gives the model no longer a context than that, choose another model.",
)
NO_JSON_MODE = Failure(
    "setup",
    "The server of {model} refuses this way of asking for JSON. Set ONLYIF_JSON_MODE to `object`, or if that "
    "is refused too, to `text`.",
)
CANNOT_SEE = Failure("setup", "{model} cannot see photos. Change {setting} to a model that can.")

_SERVER = _outage("server_error", f"The provider failed. {LATER}")
_STATUSES = {
    401: BAD_KEY,
    402: Failure("payment_required", "The account has no credit. Add some in the provider's console."),
    403: Failure("permission_denied", "The key may not use {model}. Grant it access, or change {setting}."),
    404: Failure("unknown_model", "The provider has no model {model}. Check {setting} and {address}."),
    408: replace(TIMEOUT, free=True),
    409: Failure("conflict", f"The provider reported a conflict. {LATER}", retry=True),
    413: Failure("too_large", "The request is too large for the provider. Send less.", permanent=True),
    # Bedrock's model failed while it ran.
    424: replace(_SERVER, free=False),
    429: _outage(
        "rate_limited", "The rate limit of {model} is reached. Try later, or set ONLYIF_MODEL_RATES."
    ),
    # A gateway gave up, and the model behind it may have gone on.
    502: replace(_SERVER, free=False),
    504: TIMEOUT,
    529: _outage("overloaded", f"The provider is overloaded. {LATER}"),
}
# A 400 is blamed on the customer's input only if it says so. Any other is the operator's to mend.
_INPUT_CODES = ("image_", "media_", "document_", "request_", "invalid_image", "string_above_max_length")
_WORDS = {
    r"content (filtering|management) policy|violating our usage policy": REFUSAL,
    r"(prompt|input) is too long|exceeds? the (available )?context|(process|decode) (input )?image"
    r"|image (exceeds|dimensions)|content\.\d+\.image": BAD_REQUEST,
    r"(format|invalid|json|output|response)[ _.]schema|schema (is too|has|contains)|grammar": BAD_SCHEMA,
}

STOPS = {
    "max_tokens": Failure(
        "max_tokens", "The reply was cut off at its token limit. Ask for less.", outcome="truncated"
    ),
    "model_context_window_exceeded": Failure(
        "model_context_window_exceeded",
        "The input and reply overflow the window of {model}. Send less.",
        outcome="truncated",
        permanent=True,
    ),
    # Unlike a hosted model's window, these are the operator's to enlarge.
    "window_full": SMALL_WINDOW,
    "ollama_window_full": SMALL_OLLAMA_WINDOW,
    "refusal": REFUSAL,
    "schema_enforcement_failed": Failure(
        "schema_enforcement_failed",
        "{model} could not keep to the schema. Check that the template asks for what the output type holds.",
        retry=True,
    ),
    None: Failure("incomplete", f"The reply ended early. {LATER}", retry=True),
}
# We send no tools or stop sequences, so `tool_use`, `pause_turn` and `stop_sequence` belong here too.
OTHER_STOP = Failure(
    "unexpected_stop", "{model} stopped for a reason that a prompt cannot use. Check any proxy."
)


def of_status(
    status: int, body: object, headers: Mapping[str, str] = {}, code: str = "", known: Failure | None = None
) -> ProviderError:
    """An HTTP error, from its status, its body as JSON or text, and the provider's own code for it."""
    message = message_in(body)
    failure = known or _STATUSES.get(status) or (_SERVER if status >= 500 else _refused(code, message))
    retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), failure.retry)
    if code.endswith("spend_limit_reached"):
        failure, retry = SPEND_CAP, False
    wait = _retry_after(headers)
    if wait and wait > LONGEST_WAIT:
        retry, message = False, f"retry after {wait:,.0f} seconds. {message}"
    permanent = failure.permanent and not retry
    detail = f"HTTP {status}: {message}"
    return ProviderError(
        replace(failure, retry=retry, permanent=permanent, status=status, retry_after=wait, detail=detail)
    )


def message_in(body: object) -> str:
    if isinstance(body, list) and body:
        return message_in(body[0])
    if isinstance(body, dict) and (inner := body.get("message") or body.get("error")):
        return message_in(inner)
    return str(body or "no message")


def _refused(code: str, message: str) -> Failure:
    if code.startswith(_INPUT_CODES):
        return BAD_REQUEST
    # Only the message's start counts, since it may go on to quote the customer.
    start = re.split(r'["{\n]', message[:200])[0]
    return next((failure for words, failure in _WORDS.items() if re.search(words, start, re.I)), SETUP)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        text = headers.get(name, "")
        try:
            date = parsedate_tz(text)
            seconds = mktime_tz(date) - time.time() if date else float(text) * unit
        except (ValueError, OverflowError):
            continue
        if 0 < seconds < math.inf:
            return seconds
    return None

"""Settings, read from ONLYIF_* variables. Temporal, Anthropic and OpenTelemetry read their own."""

import json
import os
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from onlyif import limits
from onlyif.errors import InputError, faults_of

DEFAULT_MODEL = "claude-sonnet-5-6"
DEFAULT_ENGINE_MODEL = "claude-haiku-5-5"
NO_MODEL = (
    "No model is configured, so messages are read by pattern and replies use fixed wording. "
    "Set ANTHROPIC_API_KEY to use Claude, or ONLYIF_MODEL to openai:NAME, google:NAME or ollama:NAME. "
    "A name with no such prefix is taken for a Claude model."
)


# Not pydantic-settings: importing it would add a third to the time of a `say` command.
class Settings(BaseModel):
    """Each field is set by the variable ONLYIF_<FIELD>, or by keyword in `Settings.load`."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True, hide_input_in_errors=True)

    home: Path = Path(".onlyif")
    task_queue: str = "onlyif"
    # Seconds that a caller waits for a reply, and longer only while one of its calls is in progress.
    timeout: float = Field(default=120, gt=0)
    # Dollars that one conversation or job may spend on model calls, unless its flow says otherwise.
    spending_limit: float = Field(default=10, gt=0)
    # Dollars that all anonymous conversations together may spend in a day (UTC). 0 keeps strangers out.
    anonymous_budget: float = Field(default=10, ge=0)
    # Jobs of one flow that one customer's tokens may start in a day (UTC).
    customer_jobs: int = Field(default=10, ge=0)
    phrase_cache: bool = True
    # A run continues as new after this many turns, which bounds the time to replay it.
    turns_per_run: int = Field(default=20, ge=1)
    # A conversation's quick lookups run inside the workflow task, as local activities.
    local_lookups: bool = True
    # Workers erase what has been idle for this many days. By default everything is kept.
    erase_after_days: float | None = Field(default=None, gt=0, le=36_500)

    # The model
    model: str = DEFAULT_MODEL
    # For the engine's own prompts. It follows `model` if only that is set.
    engine_model: str = DEFAULT_ENGINE_MODEL
    # Seconds for an attempt at any of the engine's prompts, in place of each one's own.
    engine_timeout: float | None = Field(default=None, gt=0, le=limits.ENGINE_TIMEOUT)
    api_key: str | None = Field(default_factory=lambda: os.getenv("ANTHROPIC_API_KEY"), repr=False)
    base_url: str | None = Field(default_factory=lambda: os.getenv("ANTHROPIC_BASE_URL"))

    provider: Literal["anthropic", "bedrock", "vertex"] = "anthropic"
    # Tokens of input and reply together that an `ollama:` or `openai:` model can hold.
    context_window: int | None = Field(default=None, ge=1_024)
    # How an `openai:` server is asked for JSON: by its schema, as any JSON object, or only in the prompt.
    json_mode: Literal["schema", "object", "text"] = "schema"
    # JSON, by model: dollars per million tokens, as {"input", "output", "cache_read", "cache_write"}.
    prices: dict[str, dict[str, float]] = {}
    # JSON, by model: calls a second, across all workers.
    model_rates: dict[str, float] = {}

    # Storage and operation
    store_url: str | None = Field(default=None, repr=False)
    # Comma-separated. The first encrypts; all of them decrypt.
    encryption_keys: str | None = Field(default=None, repr=False)
    # Keys the hash that stands for a conversation's id in telemetry.
    telemetry_key: str | None = Field(default=None, repr=False)
    # The operators' token for `serve`.
    token: str | None = Field(default=None, repr=False)
    # Where a cluster's Temporal UI is.
    ui_url: str | None = None
    # Seconds that a stopping worker gives its calls to finish.
    shutdown_grace: float = Field(default=90, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _one_model_for_all(cls, given: Any) -> Any:
        return {"engine_model": given["model"], **given} if "model" in given else given

    @field_validator("prices", "model_rates", mode="before")
    @classmethod
    def _json(cls, value: object) -> object:
        return json.loads(value) if isinstance(value, str) else value

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    @property
    def has_model(self) -> bool:
        """A model named with its provider counts even without a key: its calls say what is missing."""
        return ":" in self.model + self.engine_model or self.has_claude

    @property
    def has_claude(self) -> bool:
        """Whether the anthropic SDK will find credentials. Asking it would cost a second's import."""
        if self.api_key or self.provider != "anthropic":
            return True
        if any(os.getenv(f"ANTHROPIC_{name}") for name in ("AUTH_TOKEN", "PROFILE", "FEDERATION_RULE_ID")):
            return True
        usual = "~/AppData/Roaming/Anthropic" if os.name == "nt" else "~/.config/anthropic"
        folder = os.path.expanduser(os.getenv("ANTHROPIC_CONFIG_DIR") or usual)  # noqa: PTH111
        # Unlike pathlib, these raise nothing when a container's home is missing or closed to us.
        return any(os.path.isfile(f"{folder}/{name}") for name in ("active_config", "configs/default.json"))  # noqa: PTH113

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        given = {name: os.getenv(f"ONLYIF_{name.upper()}", "").strip() for name in cls.model_fields}
        try:
            return cls.model_validate({name: value for name, value in given.items() if value} | overrides)
        except ValidationError as error:
            name, _, cause = faults_of(error)[0].partition(": ")
            raise InputError(f"The setting ONLYIF_{name.upper()} is not valid: {cause}.") from None

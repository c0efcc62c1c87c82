"""Prompts, lookups and effects as Temporal activities, and those that the runtime adds."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from onlyif import limits
from onlyif.engine.app import describe
from onlyif.errors import DefinitionError, NotFound, OnlyifError, Unavailable
from onlyif.flow.actions import Action, Delivery
from onlyif.flow.calls import PromptArgs, Result, dump, jsonable, size_of
from onlyif.flow.dependencies import Opened, available
from onlyif.flow.handoff import Handoff
from onlyif.flow.prompt import AnyPrompt
from onlyif.flow.state import Artifact, Attachment
from onlyif.runtime import names
from onlyif.runtime.archive import keep_run, kept_value
from onlyif.runtime.worker.blocking import OutOfTime, run_action, time_limit
from onlyif.runtime.worker.calls import attempts_of, failed_result
from onlyif.runtime.worker.setup import WorkerSetup
from onlyif.settings import NO_MODEL
from onlyif.store import Store

if TYPE_CHECKING:
    from onlyif.model.call import Model

HEARTBEAT_SECONDS = 1.5
# For this long, a lookup that proved too slow or large for a local activity goes straight to a regular one.
NOT_LOCAL_SECONDS = 60

# A file is the same under any of its classes.
_FILE_FIELDS = Attachment.model_fields.keys()

# The content store and conversation that `read` and `save` use.
content: ContextVar[tuple[Store, str]] = ContextVar("onlyif_content")


def _content() -> tuple[Store, str]:
    try:
        return content.get()
    except LookupError:
        raise DefinitionError("`read` and `save` work only inside a lookup or effect.") from None


async def read(attachment: Attachment) -> bytes:
    """An attachment's bytes, inside a lookup or effect."""
    store, id = _content()
    return await store.read(id, attachment)


async def save(name: str, data: bytes, media_type: str | None = None) -> Artifact:
    """Keep text, an image or a PDF in the content store, from a lookup or effect, and give a reference."""
    store, id = _content()
    stored = await store.attach(id, name, data)
    return Artifact.model_validate(stored.model_dump() | {"media_type": media_type or stored.media_type})


@contextmanager
def beating(*details: Any) -> Iterator[None]:
    """Tell the server that this worker is alive. A quick call never has to."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def beat() -> None:
        nonlocal timer
        if not activity.info().is_local:
            activity.heartbeat(*details)
            timer = loop.call_later(HEARTBEAT_SECONDS, beat)

    timer = loop.call_later(HEARTBEAT_SECONDS, beat)
    try:
        yield
    finally:
        timer.cancel()


def failure_of(
    name: str, error: Exception, *, final: bool, delay: timedelta | None = None
) -> ApplicationError:
    """An error's text may quote a customer. Logs and spans copy a failure's message, but not its details."""
    kind, text = type(error).__name__, str(error) if isinstance(error, OnlyifError) else describe(error)
    return ApplicationError(
        f"{name} raised {kind}", text[:1000], type=kind, non_retryable=final, next_retry_delay=delay
    )


def _has_unknown_fields(sent: Any, understood: Any) -> bool:
    """Whether reading JSON as this release's types dropped a field, at any depth."""
    if isinstance(sent, dict) and isinstance(understood, dict) and not sent.keys() >= _FILE_FIELDS:
        return any(key not in understood or _has_unknown_fields(sent[key], understood[key]) for key in sent)
    both_lists = isinstance(sent, list) and isinstance(understood, list)
    return both_lists and any(map(_has_unknown_fields, sent, understood))


def _unknown_call() -> ApplicationError:
    text = "This worker's release does not know these arguments, so another worker has to take the call."
    return ApplicationError(text, type=names.UNKNOWN_CALL, non_retryable=True)


def _seconds(timeout: float) -> float:
    return min(timeout, limits.LOCAL_SECONDS) if activity.info().is_local else timeout


class Activities:
    def __init__(self, setup: WorkerSetup) -> None:
        self.app, self.settings, self.store = setup.deployment.app, setup.settings, Store(setup.settings)
        self._not_local_until = setup.not_local_until
        self._stored_templates: set[str] = set()
        self.dependencies: Opened = {}
        # The application's event loop, if the worker runs on another.
        self.loop: asyncio.AbstractEventLoop | None = None

    @cached_property
    def model(self) -> "Model":
        # Importing the SDK takes over a second, which a worker with no model should not pay.
        from onlyif.model.call import Model

        return Model(self.settings)

    def prompts(self) -> list[Callable[[Any], Awaitable[Any]]]:
        return [self._named(name, partial(self._prompt, prompt)) for name, prompt in self.app.prompts.items()]

    def all(self) -> list[Callable[[Any], Awaitable[Any]]]:
        named = [self._named(name, partial(self._action, part)) for name, part in self.app.actions.items()]
        named += [self._named(names.REWORDINGS, self._rewordings), self._named(names.RECALL, self._recall)]
        named += [self._named(names.PAUSE, self._pause), self._named(names.LOCAL_LOOKUP, self._local_lookup)]
        return [*self.prompts(), *named, self.decide, self.archive]

    def _named(self, name: str, run: Callable[[Any], Awaitable[Result]]) -> Any:
        @activity.defn(name=name)
        async def call(args: Any) -> Any:
            content.set((self.store, activity.info().workflow_id or ""))
            available.set(self.dependencies)
            if activity.info().is_local:
                return await self._locally(run, args)
            result = await run(args)
            if (size := size_of(result)) > limits.CALL_BYTES and name != names.RECALL:
                cause = f"it returned {size:,} bytes; the limit is {limits.CALL_BYTES:,}. Use `save`"
                failure = {"outcome": "failed", "error": "too_large", "cause": cause, "permanent": True}
                result = result.model_copy(update=failure | {"value": None})
            return dump(result)

        return call

    async def _locally(self, run: Callable[[Any], Awaitable[Result]], args: Any) -> dict[str, Any]:
        """History keeps only what a local activity returns, so that names the call and holds any failure."""
        info, began = activity.info(), time.monotonic()
        tried: dict[str, Any] = {"key": info.activity_id}
        try:
            result = await run(args)
        except OutOfTime:
            result = None
        except ApplicationError as error:
            result = None if error.type == names.UNKNOWN_CALL else failed_result({"kind": "lookup"}, error)
            tried["retryable"] = not error.non_retryable
        if result is None or (size := size_of(result)) > limits.LOCAL_BYTES:
            self._not_local_until[names.of_call(info.activity_type, info.activity_id)] = (
                time.monotonic() + NOT_LOCAL_SECONDS
            )
            return tried
        return tried | {"result": dump(result), "size": size, "seconds": round(time.monotonic() - began, 3)}

    async def _prompt(self, prompt: AnyPrompt, args: Any) -> Result:
        if not self.settings.has_model:
            return Result(outcome="failed", error="no_model", cause=NO_MODEL)
        info = activity.info()
        with suppress(ValidationError):  # The attempt reports it.
            understood = jsonable(prompt.input.model_validate(args["input"], by_name=True))
            if _has_unknown_fields(args["input"], understood):
                raise _unknown_call()
        # History keeps nothing of a retried attempt, so each one hands its record to the next.
        earlier = attempts_of(info.heartbeat_details[0] if info.heartbeat_details else [], info.attempt - 1)
        with beating([dump(attempt) for attempt in earlier]):
            await self._keep_template(prompt)
            tried = await self.model.attempt(prompt, PromptArgs.model_validate(args), earlier, read=read)
        allowed = info.retry_policy.maximum_attempts if info.retry_policy else prompt.attempts
        if tried.retry and info.attempt < allowed:
            activity.heartbeat([dump(attempt) for attempt in tried.result.attempts])
            raise ApplicationError(
                f"{prompt.name} will be tried again",
                type=tried.result.error,
                next_retry_delay=timedelta(seconds=tried.retry_after) if tried.retry_after else None,
                category=ApplicationErrorCategory.BENIGN,
            )
        return tried.result

    async def _keep_template(self, prompt: AnyPrompt) -> None:
        if prompt.version not in self._stored_templates:
            try:
                await self.store.put_template(prompt.version, prompt.source)
            except Unavailable:
                return  # The call does not need it, and the next one tries again.
            self._stored_templates.add(prompt.version)

    async def _local_lookup(self, args: Any) -> Result:
        action = self.app.actions.get(names.of_call(names.LOCAL_LOOKUP, activity.info().activity_id))
        if action is None or action.kind != "lookup":
            raise _unknown_call()
        return await self._action(action, args)

    async def _action(self, action: Action[..., Any], args: Any) -> Result:
        try:
            arguments = action.load_arguments(args)
            action.signature.bind(**{n: value for n, value in arguments.items() if n != action.key_parameter})
        except (ValidationError, TypeError):
            raise _unknown_call() from None
        lacks_key = action.key_parameter and action.key_parameter not in args
        if lacks_key or _has_unknown_fields(args, jsonable(arguments)):
            raise _unknown_call()
        seconds = _seconds(action.timeout)
        try:
            with beating():
                if isinstance(action, Delivery) and action.takes_handoff:
                    await self._complete_transcript(arguments["handoff"])
                result = action.result_of(await run_action(action, arguments, seconds, self.loop))
            if activity.info().attempt > 1:
                result.at_first_attempt = False
            return result
        except Exception as error:
            if isinstance(error, OutOfTime):
                if seconds < action.timeout:
                    raise
                error = TimeoutError(f"it took more than {seconds:g} seconds")
            final = isinstance(error, OnlyifError) and not isinstance(error, Unavailable)
            final |= isinstance(error, ApplicationError) and error.non_retryable
            raise failure_of(action.name, error, final=final) from None

    async def _complete_transcript(self, handoff: Handoff) -> None:
        """It is read from history here, so that history does not hold it twice."""
        from onlyif.ledger.transcripts import transcript
        from onlyif.runtime.client import Client

        handoff.transcript[:0] = await transcript(Client(activity.client(), self.settings), handoff.id)

    @activity.defn(name=names.DECIDE)
    async def decide(self, decision: Any) -> Any:
        return decision

    async def _rewordings(self, args: Any) -> Result:
        """Read or keep a checked rewording. A store that is down or slow only costs a model call."""
        with suppress(NotFound, Unavailable, OutOfTime):
            async with time_limit(limits.LOCAL_SECONDS):
                if "text" not in args:
                    return Result(value=await self.store.get_rewording(args["key"]))
                await self.store.put_rewording(args["key"], args["text"])
        return Result()

    async def _recall(self, args: Any) -> Result:
        """How an earlier job of this id ended, if there was one."""
        id = activity.info().workflow_id or ""
        try:
            with beating():
                async with time_limit(_seconds(30)):
                    return Result(value=await kept_value(activity.client(), self.store, id, names.ENDED))
        except Unavailable as error:
            raise ApplicationError(
                "The content store cannot be read.", str(error), type="Unavailable"
            ) from None

    async def _pause(self, args: Any) -> Result:
        """Waiting for it ends the workflow task, and the next one brings any message sent meanwhile."""
        return Result()

    @activity.defn(name=names.ARCHIVE)
    async def archive(self, run: Any) -> None:
        try:
            with beating():
                await keep_run(activity.client(), self.store, activity.info().workflow_id or "", **run)
        except RPCError as error:
            gone = error.status == RPCStatusCode.NOT_FOUND
            raise ApplicationError(
                "The run cannot be read.", type=error.status.name, non_retryable=gone
            ) from None

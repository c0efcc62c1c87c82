"""Prompts, lookups and effects as Temporal activities, and those that the runtime adds."""

import asyncio
import zlib
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from temporalio import activity
from temporalio.api.history.v1 import History
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError, RPCStatusCode

from onlyif import limits
from onlyif.engine.app import App, describe
from onlyif.errors import DefinitionError, NotFound, OnlyifError, Unavailable
from onlyif.flow.actions import Action
from onlyif.flow.calls import PromptArgs, Result, dump, size_of
from onlyif.flow.prompt import AnyPrompt
from onlyif.flow.state import Artifact, Attachment
from onlyif.runtime import names
from onlyif.runtime.worker.workflow import attempts_of
from onlyif.settings import NO_MODEL, Settings
from onlyif.store import Store

if TYPE_CHECKING:
    from onlyif.model.call import Model

HEARTBEAT_SECONDS = 1.5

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
def _beating(*details: Any) -> Iterator[None]:
    """Tell the server that this worker is alive. A quick call never has to."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def beat() -> None:
        nonlocal timer
        activity.heartbeat(*details)
        timer = loop.call_later(HEARTBEAT_SECONDS, beat)

    timer = loop.call_later(HEARTBEAT_SECONDS, beat)
    try:
        yield
    finally:
        timer.cancel()


class Activities:
    def __init__(self, app: App, settings: Settings) -> None:
        self.app, self.settings, self.store = app, settings, Store(settings)
        self._stored_templates: set[str] = set()

    @cached_property
    def model(self) -> "Model":
        # Importing the SDK takes over a second, which a worker with no model should not pay.
        from onlyif.model.call import Model

        return Model(self.settings)

    def prompts(self) -> list[Callable[[Any], Awaitable[Any]]]:
        return [self._named(prompt.name, self._prompt, prompt) for prompt in self.app.prompts.values()]

    def all(self) -> list[Callable[[Any], Awaitable[Any]]]:
        actions = [self._named(action.name, self._action, action) for action in self.app.actions.values()]
        return [*self.prompts(), *actions, self.decide, self.rewordings, self.archive]

    def _named(self, name: str, run: Callable[[Any, Any], Awaitable[Result]], part: Any) -> Any:
        @activity.defn(name=name)
        async def call(args: Any) -> Any:
            content.set((self.store, activity.info().workflow_id or ""))
            result = await run(part, args)
            if (size := size_of(result)) > limits.CALL_BYTES:
                cause = f"it returned {size:,} bytes; the limit is {limits.CALL_BYTES:,}. Use `save`"
                failure = {
                    "outcome": "failed",
                    "value": None,
                    "error": "too_large",
                    "cause": cause,
                    "permanent": True,
                }
                result = result.model_copy(update=failure)
            return dump(result)

        return call

    async def _prompt(self, prompt: AnyPrompt, args: Any) -> Result:
        if not self.settings.has_model:
            return Result(outcome="failed", error="no_model", cause=NO_MODEL)
        info = activity.info()
        # History keeps nothing of a retried attempt, so each one hands its record to the next.
        earlier = attempts_of(info.heartbeat_details[0] if info.heartbeat_details else [], info.attempt - 1)
        with _beating([dump(attempt) for attempt in earlier]):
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

    async def _action(self, action: Action[..., Any], args: Any) -> Result:
        try:
            with _beating():
                async with asyncio.timeout(action.timeout):
                    return action.result_of(await action.run(action.load_arguments(args)))
        except Exception as error:
            final = isinstance(error, OnlyifError) and not isinstance(error, Unavailable)
            # Its text may quote a customer. Logs and spans copy a failure's message, but not its details.
            raise ApplicationError(
                f"{action.name} raised {type(error).__name__}",
                (str(error) if isinstance(error, OnlyifError) else describe(error))[:1000],
                type=type(error).__name__,
                non_retryable=final or (isinstance(error, ApplicationError) and error.non_retryable),
            ) from None

    @activity.defn(name=names.DECIDE)
    async def decide(self, decision: Any) -> Any:
        return decision

    @activity.defn(name=names.REWORDINGS)
    async def rewordings(self, args: Any) -> Any:
        """Read or keep a checked rewording. A store that is down only costs a model call."""
        with suppress(NotFound, Unavailable):
            if "text" not in args:
                return dump(Result(value=await self.store.get_rewording(args["key"])))
            await self.store.put_rewording(args["key"], args["text"])
        return dump(Result())

    @activity.defn(name=names.ARCHIVE)
    async def archive(self, run: Any) -> None:
        id = activity.info().workflow_id or ""
        with _beating():
            try:
                history = (
                    await activity.client().get_workflow_handle(id, run_id=run["run_id"]).fetch_history()
                )
            except RPCError as error:
                gone = error.status == RPCStatusCode.NOT_FOUND
                raise ApplicationError(
                    "The run cannot be read.", type=error.status.name, non_retryable=gone
                ) from None
            await self.store.put(
                id, run["name"], zlib.compress(History(events=history.events).SerializeToString())
            )
            for event in history.events:
                done = event.workflow_execution_update_completed_event_attributes
                if done.outcome.HasField("success"):
                    [answer] = await activity.client().data_converter.decode(done.outcome.success.payloads)
                    # The answer to a repeat only points back to the run that has the reply.
                    if "answered_in" not in answer:
                        name = names.archived_reply(done.meta.update_id)
                        await self.store.put(id, name, done.outcome.success.SerializeToString())

"""The caller's side: check a message, store its files, send it, and wait for the reply."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

from cachetools import LRUCache
from temporalio import client as temporal_client
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.service import RPCError

from onlyif import limits
from onlyif.engine.records import Message, MessageKind, Reply, StepView
from onlyif.errors import InputError, Unavailable
from onlyif.flow.state import Attachment
from onlyif.runtime import names, observe, server
from onlyif.runtime.client.messages import File as File
from onlyif.runtime.client.messages import Messages
from onlyif.runtime.client.sending import compose, deliver
from onlyif.runtime.connection import connect_temporal, full_disk, uses_cluster
from onlyif.runtime.keys import guarded
from onlyif.runtime.pollers import TEMPORARY, WITHOUT_MODEL, live_workers
from onlyif.settings import Settings
from onlyif.store import Store

if TYPE_CHECKING:
    from onlyif.engine.app import App
    from onlyif.flow.dependencies import Opened

STARTED = PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
WATCH_SECONDS = 2
# How long a caller waits for a worker or server to come back.
OUTAGE_SECONDS = 15
JOB_SECONDS = 3600
DEADLINE = timedelta(seconds=5)


class Client(Messages):
    """Made by `onlyif.connect()`, or around a Temporal client that you already have."""

    def __init__(
        self,
        temporal: temporal_client.Client,
        settings: Settings | None = None,
        *,
        ui_url: str | None = None,
        own_worker: bool = False,
        app: "App | None" = None,
    ) -> None:
        self.settings = settings or Settings.load()
        self.temporal, self._keys = guarded(temporal, self.settings)
        self.ui_url, self.store = ui_url or self.settings.ui_url, Store(self.settings)
        # Gives each message its arrival time.
        self.clock: Callable[[], datetime] = lambda: datetime.now(UTC)
        # Called with the id of each conversation that a message goes to. The test clock listens here.
        self.on_send: Callable[[str], object] = lambda id: None
        # Whether the worker that answers has a model, as far as this client knows.
        self.has_model = self.settings.has_model
        self._own_worker, self._app, self._looked = own_worker, app, False
        # By conversation: the ids of the messages whose replies this client is waiting for.
        self._unanswered: dict[str, list[str]] = {}
        # The conversations that have lately answered this client.
        self._begun = LRUCache[str, bool](10_000)
        # When the last reply to any message came, by `time.monotonic`.
        self._answered_at = 0.0
        self._worker: tuple[asyncio.Event, asyncio.Task[None]] | None = None

    def link(self, id: str) -> str | None:
        """The conversation's page in the Temporal UI."""
        path = f"/namespaces/{quote(self.temporal.namespace)}/workflows/{quote(id, safe='')}"
        return self.ui_url and self.ui_url + path

    async def _send(
        self,
        kind: MessageKind,
        id: str,
        *,
        entry: str | None = None,
        files: Iterable[File] = (),
        wait: bool = True,
        **parts: Any,
    ) -> Reply:
        id, message = (
            limits.clean_id("The conversation's id", id),
            compose(kind, parts.pop("at", None) or self.clock(), **parts),
        )
        self.on_send(id)
        files = [files] if isinstance(files, str | Path | Attachment) else list(files)
        limits.within(
            "The message", len(files), limits.ATTACHMENTS, "attachments", "Send the rest in another."
        )
        unanswered = self._unanswered.setdefault(id, [])
        message.sent_before_reply_to = next(iter(unanswered), None)
        unanswered.append(message.id)
        try:
            message.attachments = [await self.attach(id, file) for file in files]
            if self._own_worker and not self._looked:
                await self.find_worker()
            store = None if parts.get("message_id") is None else self.store
            queue = self.settings.task_queue
            sending = deliver(self.temporal, store, queue, id, message, entry, wait, id in self._begun)
            patience = JOB_SECONDS if kind == "start" else self.settings.timeout
            answer = await self._watched(sending, id, message, patience)
        finally:
            unanswered.remove(message.id)
            if not unanswered:
                del self._unanswered[id]
        if kind == "say":
            self._begun[id] = True
        reply = Reply.model_validate(answer) if answer else None
        if reply and (wait or kind == "start" or reply.step.kind == "rejected"):
            return reply.checked()
        if kind == "start":
            return Reply(id=id, step=StepView(kind="reply", name="running"), text="The job has started.")
        return Reply(id=id, step=StepView(kind="reply", name="accepted"), text="")

    async def attach(self, id: str, file: File) -> Attachment:
        """Put a file in the conversation's store, for a message to refer to."""
        if isinstance(file, Attachment):
            return file
        id = limits.clean_id("The conversation's id", id)
        await self._keys.check_if_reachable()
        if isinstance(file, tuple):
            return await self.store.attach(id, *file)
        path = Path(file).expanduser()
        try:
            limits.within(
                f"The file {path.name}",
                path.stat().st_size,
                limits.ATTACHMENT_BYTES,
                "bytes",
                "Send a smaller one.",
            )
            with path.open("rb") as stream:
                data = stream.read(limits.ATTACHMENT_BYTES + 1)
        except OSError as error:
            raise InputError(f"The file {path} cannot be read: {error.strerror}. Check its path.") from None
        return await self.store.attach(id, path.name, data)

    async def _watched(
        self, work: Coroutine[Any, Any, Any], id: str, message: Message, patience: float
    ) -> Any:
        """Wait for `work`, but only for as long as something could finish it."""
        task, began = asyncio.ensure_future(work), time.monotonic()
        healthy, quiet_looks, found_worker = began, 0, False
        try:
            while not (await asyncio.wait([task], timeout=min(WATCH_SECONDS, patience)))[0]:
                # Other replies show that the worker is only busy. A look for each message would swamp it.
                is_busy = found_worker and time.monotonic() - self._answered_at < WATCH_SECONDS
                try:
                    cause = None if is_busy else await self._missing_worker(id)
                except RPCError:
                    cause = "The Temporal server cannot be reached. Check that it is up"
                    if self._own_worker and not uses_cluster():
                        await server.ensure(self.settings)
                now, cause = time.monotonic(), full_disk(self.settings) or cause
                healthy, found_worker = healthy if cause else now, not cause
                if now - began > patience:
                    quiet_looks = 0 if await self._is_calling(id) else quiet_looks + 1
                # One look may fall between two calls.
                if now - healthy > OUTAGE_SECONDS or quiet_looks == 3:
                    cause = (
                        cause or f"{id} gave no reply in {now - began:.0f} seconds. Look at the worker's log"
                    )
                    raise Unavailable(
                        f"{cause}. The message may still be answered: send it again with the message id "
                        f"{message.id} to get that reply, and nothing will happen twice."
                    )
            answer = task.result()
            self._answered_at = time.monotonic()
            return answer
        finally:
            task.cancel()

    async def _missing_worker(self, id: str) -> str | None:
        """A conversation stays on the task queue where it began, which may not be this client's."""
        queue, found = self.settings.task_queue, await self.find_worker()
        with suppress(RPCError):
            queue = (await self.temporal.get_workflow_handle(id).describe(rpc_timeout=DEADLINE)).task_queue
        if queue == self.settings.task_queue:
            return (
                None
                if found
                else f"No worker is running on the task queue {queue!r}. Start `python worker.py`"
            )
        if await live_workers(self.temporal, queue):
            return None
        return (
            f"No worker is running on the task queue {queue!r}, where {id} began. "
            "Start one with that ONLYIF_TASK_QUEUE"
        )

    async def _is_calling(self, id: str) -> bool:
        with suppress(RPCError):
            described = await self.temporal.get_workflow_handle(id).describe(rpc_timeout=DEADLINE)
            calls = described.raw_description.pending_activities
            return any(
                call.activity_type.name != names.ARCHIVE
                and (call.state == STARTED or call.next_attempt_schedule_time.seconds > time.time())
                for call in calls
            )
        return False

    async def find_worker(self) -> bool:
        """Whether a worker is running. If this client may run its own and none is, it starts one."""
        if self._worker and self._worker[1].done():
            self._worker[1].result()
        workers = await live_workers(self.temporal, self.settings.task_queue)
        if lasting := [worker for worker in workers if TEMPORARY not in worker]:
            self.has_model = not all(WITHOUT_MODEL in worker for worker in lasting)
        elif self._own_worker:
            self.start_worker(temporary=True)
        self._looked = True
        return bool(workers or self._worker)

    @property
    def runs_worker(self) -> bool:
        return self._worker is not None

    def start_worker(self, *, temporary: bool = False, provide: "Opened | None" = None) -> None:
        """Run a worker in this process until `stop_worker` or `close`. `provide` replaces dependencies."""
        from onlyif.runtime.worker.plugin import OnlyifPlugin
        from onlyif.runtime.worker.running import work_until

        if self._worker is None:
            plugin, stop = OnlyifPlugin(self._app, self.settings, provide=provide), asyncio.Event()
            working = work_until(stop, self.temporal, plugin, temporary=temporary)
            self._worker = stop, asyncio.create_task(working)

    async def stop_worker(self) -> None:
        if self._worker:
            (stop, running), self._worker = self._worker, None
            stop.set()
            await running

    async def close(self) -> None:
        await self.stop_worker()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()


async def connect(
    settings: Settings | None = None, *, app: "App | None" = None, worker: bool | None = None
) -> Client:
    """Connect to the cluster that TEMPORAL_* names, or else to the embedded server, starting it if need be.

    With `worker`, the client runs one of its own whenever no other is running. That is the default on the
    embedded server, given an `app` or a `workflows` folder here.
    """
    settings = settings or Settings.load()
    temporal, ui_url = await connect_temporal(settings)
    if worker is None:
        worker = not uses_cluster() and bool(app or Path("workflows").is_dir())
    config = temporal.config()
    if interceptors := [
        i for i in observe.interceptors(settings) if isinstance(i, temporal_client.Interceptor)
    ]:
        config["interceptors"] = [*config["interceptors"], *interceptors]
        temporal = temporal_client.Client(**config)
    return Client(temporal, settings, ui_url=ui_url, own_worker=worker, app=app)

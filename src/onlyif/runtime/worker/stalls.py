"""Keeps a flow's code that loops or sleeps from stopping its conversation for good.

Temporal fails a workflow task whose code runs for two seconds, and tries it again for ever. So the workflow
runs each decision on a thread that it can watch, and walk away from.
"""

import ctypes
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context
from queue import SimpleQueue
from types import FrameType, TracebackType
from typing import Any, Generic, TypeVar

from onlyif import limits
from onlyif.engine.app import describe
from onlyif.errors import DefinitionError

T = TypeVar("T")
SAMPLE_SECONDS = 0.05


class Stalled(Exception):
    """Its text names the file and line."""


class _Stop(BaseException):
    pass


class _Runner(threading.Thread):
    """Kept for the next decision, since starting a thread costs about as much as making one."""

    idle: list["_Runner"] = []

    def __init__(self) -> None:
        super().__init__(name="onlyif-flow", daemon=True)
        self.jobs = SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]()
        self.start()

    def run(self) -> None:
        with suppress(_Stop):
            while job := self.jobs.get():
                try:
                    job[1].set_result(Context().run(job[0]))
                except _Stop:
                    raise
                except BaseException as error:
                    job[1].set_exception(Stalled(describe(error)))

    def processor_time(self) -> float:
        """The whole process's, on systems that do not give a thread's."""
        if sys.platform == "linux":
            return time.clock_gettime(time.pthread_getcpuclockid(self.ident or 0))
        return time.process_time()


class Watched(Generic[T]):
    """It counts processor time, and time spent at one instruction. A busy machine adds to neither."""

    def __init__(self, work: Callable[[], T]) -> None:
        try:
            self._runner = _Runner.idle.pop()
        except IndexError:
            self._runner = _Runner()
        self._began, self._used = self._runner.processor_time(), 0.0
        self._standing, self._result = Counter[tuple[object, int]](), Future[T]()
        self._runner.jobs.put((work, self._result))

    def wait(self, seconds: float) -> T | None:
        """The result, or None if there is none yet."""
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            with suppress(TimeoutError):
                return self._result.result(SAMPLE_SECONDS)
            if not self._result.done():
                frame = sys._current_frames()[self._runner.ident or 0]
                self._judge(frame, self._runner.processor_time() - self._began)
        return None

    def _judge(self, frame: FrameType, used: float) -> None:
        place = frame.f_code, frame.f_lasti
        self._standing[place] += used - self._used < SAMPLE_SECONDS / 50
        self._used = used
        if max(used, self._standing[place] * SAMPLE_SECONDS) >= limits.FLOW_SECONDS:
            stack = None
            for outer, line in traceback.walk_stack(frame):
                stack = TracebackType(stack, outer, outer.f_lasti, line or 0)
            text = f"The flow's own code ran for {limits.FLOW_SECONDS} seconds, the limit"
            where = describe(DefinitionError(text).with_traceback(stack))
            raise Stalled(f"{where}. Move slow work into a @lookup.")

    def close(self) -> None:
        """Call it once. Work that is still running ends at its next instruction."""
        if self._result.done():
            return _Runner.idle.append(self._runner)
        thread = ctypes.c_ulong(self._runner.ident or 0)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Stop))
        self._runner.jobs.put(None)

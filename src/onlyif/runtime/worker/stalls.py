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
from types import FrameType, TracebackType
from typing import Generic, TypeVar

from onlyif import limits
from onlyif.engine.app import describe
from onlyif.errors import DefinitionError

T = TypeVar("T")
SAMPLE_SECONDS = 0.05


class Stalled(Exception):
    """Its text names the file and line."""


class _Stop(BaseException):
    pass


class Watched(Generic[T]):
    """It counts processor time, and time spent at one instruction. A busy machine adds to neither."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._result = Future[T]()
        self._thread = threading.Thread(target=self._run, args=[work], name="onlyif-flow", daemon=True)
        self._used, self._standing = 0.0, Counter[tuple[object, int]]()
        # Stands in for the thread's own processor time on systems that do not give it.
        began = time.process_time()
        self._clock: Callable[[], float] = lambda: time.process_time() - began
        self._thread.start()

    def _run(self, work: Callable[[], T]) -> None:
        if sys.platform == "linux":
            clock = time.pthread_getcpuclockid(threading.get_ident())
            self._clock = lambda: time.clock_gettime(clock)
        with suppress(_Stop):
            try:
                self._result.set_result(work())
            except Exception as error:
                self._result.set_exception(error)

    def wait(self, seconds: float) -> T | None:
        """The result, or None if there is none yet."""
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            with suppress(TimeoutError):
                return self._result.result(SAMPLE_SECONDS)
            if frame := sys._current_frames().get(self._thread.ident or 0):
                with suppress(OSError):  # The thread has just ended.
                    self._judge(frame, self._clock())
            elif not self._result.done():
                raise Stalled("The flow's code raised something that is not an Exception.")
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

    def stop(self) -> None:
        """End it at its next instruction, if it is still running."""
        if not self._result.done() and self._thread.is_alive():
            thread = ctypes.c_ulong(self._thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Stop))

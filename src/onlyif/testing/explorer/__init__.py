"""Plays a flow through stories that nobody wrote out, and judges each from outside by the eight promises.

story.py makes the moves, model.py is the model that may lie, and judge.py holds the promises. grammar.py
writes flows to explore, and shop.py is their back end. docs/testing.md is the guide.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from onlyif.flow.flows import Flow
from onlyif.testing.explorer.search import Tally, replay, search
from onlyif.testing.explorer.story import Fakes, Setting, Story

__all__ = ["Tally", "explore"]


def explore(
    flow: Flow,
    fakes: Fakes | Callable[[], Fakes] | None = None,
    *,
    examples: Mapping[str, Sequence[Any]] | None = None,
    customers: Iterable[Mapping[str, Any]] = (),
    at: datetime | None = None,
    stories: int = 100,
    seed: int = 0,
    story: str | None = None,
) -> Tally:
    """Raise `AssertionError` with the shortest story that breaks a promise. Otherwise, give the counts.

    An exception in a flow or a fake fails it too. The count of "effect: NAME" is 0 if no story performed it.
    `fakes` are those of `simulate`. If they keep anything, give a function that makes new ones.
    `examples` holds values for fields and data for events, by name, and under "message" some free text.
    `customers` holds the trusted values of each person who may write. `story` plays that one story again.
    """
    make_fakes = fakes if callable(fakes) else lambda: fakes or {}
    setting = Setting(flow, examples or {}, list(customers), at)

    def begin() -> Story:
        return Story(setting, make_fakes())

    return search(begin, stories, seed, starts_willing=True) if story is None else replay(begin, story)

"""An effect commits what came before it. This writes that down, and execute/replaying.py plays it back."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from onlyif import limits
from onlyif.engine.records import Journal, Mark, Read, Request
from onlyif.flow.calls import Result, size_of


def commit(
    request: Request,
    key: str,
    at: datetime,
    binding: Collection[str],
    reads: dict[str, Read],
    refusals: dict[str, Result],
    found_state: dict[str, Any],
) -> None:
    """`binding` holds the marks that the committing run reaches. One that it passes by binds nothing."""
    marks = [mark for mark in request.journal.marks if mark.key in binding]
    if not any(mark.key == key for mark in marks):
        marks.append(Mark(key=key, at=at))
    state_fits = size_of(found_state) <= limits.JOURNAL_BYTES // 2
    room = limits.JOURNAL_BYTES - (size_of(found_state) if state_fits else 0)
    fitting = {}
    for name, read in reads.items():
        # What does not fit is read afresh.
        for version in (read, read.model_copy(update={"result": None})):
            if (size := size_of([name, version])) <= room:
                fitting[name], room = version, room - size
                break
    request.journal = Journal(
        marks=marks,
        reads=fitting,
        refusals=refusals,
        reports=request.journal.reports,
        noes=[one.id for one in request.questions if one.yes is False and one.id],
        found_state=found_state if state_fits else None,
    )


def fix_clock(request: Request, key: str, at: datetime) -> None:
    unmark(request, key)
    request.journal.marks.append(Mark(key=key, at=at, clock_only=True))


def note_report(request: Request, key: str, report: str) -> None:
    request.journal.reports = request.journal.reports | {key: report}


def note_what_effects_left(request: Request, digests: dict[str, str]) -> None:
    for name, after in digests.items():
        request.journal.reads[name] = request.journal.reads[name].model_copy(update={"after": after})


def unmark(request: Request, key: str) -> None:
    request.journal.marks = [mark for mark in request.journal.marks if mark.key != key]


def keep_results(request: Request, results: dict[str, Result]) -> None:
    request.results = results


def clear(request: Request) -> None:
    request.journal = Journal()
    request.results = {}

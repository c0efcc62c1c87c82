"""What a request waits for, and when it runs with no message from the customer."""

from datetime import datetime, timedelta

from onlyif.engine.records import Deadline, Line, Request, Schedule, Waiting

# A run that failed is tried again after 1, 2, 4 ... minutes: for about four hours in all.
RETRIES = 8


def run_at(request: Request, moment: datetime) -> None:
    """At this moment, or sooner if it is to run sooner anyway."""
    due = request.schedule.due
    request.schedule.due = min(due, moment) if due else moment


def note_event(request: Request, event: tuple[str, str]) -> None:
    request.schedule.missing_events = [one for one in request.schedule.missing_events if one != event]


def is_due(request: Request, now: datetime) -> bool:
    return request.schedule.due is not None and request.schedule.due <= now


def retry_later(request: Request, now: datetime) -> bool:
    """False once it has failed too often."""
    schedule = request.schedule
    if schedule.failures >= RETRIES:
        return False
    schedule.due = now + timedelta(minutes=2**schedule.failures)
    schedule.failures += 1
    return True


def forgive_failures(request: Request) -> None:
    request.schedule.failures = 0


def time_waited(request: Request, now: datetime) -> timedelta:
    """Since its last run, if it has been waiting."""
    last = request.schedule.ran_at
    request.schedule.ran_at = now if last else None
    return now - last if last else timedelta()


def reached_step(request: Request, missing_events: list[tuple[str, str]], keeps_deadline: bool) -> None:
    """After any run that did not fail."""
    schedule = request.schedule
    schedule.failures = 0
    schedule.missing_events = missing_events
    schedule.deadline = schedule.deadline if keeps_deadline else None
    schedule.due = schedule.deadline.at if schedule.deadline else None


def stay_at_step(request: Request) -> None:
    """It was served without running its flow, and is next due at its deadline."""
    reached_step(request, request.schedule.missing_events, keeps_deadline=True)


def wait(request: Request, waiting: Waiting, line: Line, now: datetime) -> None:
    schedule = request.schedule
    schedule.waiting = waiting
    schedule.waiting_line = line
    schedule.ran_at = now


def set_deadline(request: Request, deadline: Deadline) -> None:
    request.schedule.deadline = request.schedule.deadline or deadline


def stop_waiting(request: Request) -> None:
    schedule = request.schedule
    schedule.waiting = schedule.waiting_line = schedule.ran_at = None


def clear(request: Request) -> None:
    request.schedule = Schedule()

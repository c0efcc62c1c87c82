"""A request's status, and the ways in which it can change. docs/maintainers.md shows this table."""

from onlyif.engine.records import Request, RequestStatus

_ENDS: tuple[RequestStatus, ...] = ("withdrawing", "with_person", "closed")
# For each status: what it means, and those that may follow it.
STATUSES: dict[RequestStatus, tuple[str, tuple[RequestStatus, ...]]] = {
    "idle": ("Nobody has asked for it, so another request may take its place.", ("active", *_ENDS)),
    "queued": ("It was asked for, and has not run yet.", ("interrupting", "active", *_ENDS)),
    "interrupting": ("It is served before the request in focus asks anything.", ("active", *_ENDS)),
    "active": ("It stands at a question or a reply.", ("interrupting", "waiting", *_ENDS)),
    "waiting": ("It waits for an approval, an event or a deadline.", ("interrupting", "active", *_ENDS)),
    "withdrawing": ("Its effects are being undone.", ("with_person", "closed")),
    "with_person": ("A person has taken it over, and may let it go on.", ("active", "closed")),
    "closed": ("It has its outcome. A correction reopens it, if it had no effect.", ("active",)),
}


def move(request: Request, status: RequestStatus, outcome: str | None = None) -> None:
    if status != request.status and status not in STATUSES[request.status][1]:
        raise RuntimeError(f"A request that is {request.status} cannot become {status}.")
    request.status = status
    request.outcome = outcome


def want(request: Request) -> None:
    """The customer has asked for it, or something has been done for it."""
    if request.status == "idle":
        move(request, "active")


def begin_serving(request: Request) -> None:
    if request.status in ("queued", "interrupting"):
        move(request, "active")


def rename(request: Request, flow: str) -> None:
    """For a release that changed which flow serves it."""
    request.flow = flow


def set_apart(request: Request) -> None:
    """The customer wants it, although another open request is just like it."""
    request.is_another = True

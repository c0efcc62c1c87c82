"""A conversation's requests: the one in focus and those behind it, from their start to their end."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from onlyif import limits
from onlyif.engine.context import Turn
from onlyif.engine.dialogue import customer, desk, events, journal, lifecycle, questions, schedule
from onlyif.engine.dialogue.merge import Merge, trusted_values
from onlyif.engine.forgetting import forget
from onlyif.engine.records import Conversation, Notice, NoticeKind, Request
from onlyif.engine.respond.lines import notice_of
from onlyif.flow.flows import Flow
from onlyif.flow.step_wording import EngineStep
from onlyif.flow.steps import Step
from onlyif.flow.wording import Words


@dataclass(frozen=True)
class Requests:
    turn: Turn
    conversation: Conversation
    # What "tomorrow" counts from, for a message that was sent before this turn's.
    sent_at: datetime | None = None

    @property
    def focus(self) -> Request:
        assert self.conversation.request
        return self.conversation.request

    @property
    def flow(self) -> Flow:
        return self.turn.flow_of(self.focus)

    def can_be_interrupted(self, request: Request) -> bool:
        """Whether someone may object to its next effect. In a job, that is whoever said yes to it."""
        return self.turn.kind.has_customer or request.is_confirmed

    @property
    def is_full(self) -> bool:
        return len(self.conversation.others) >= limits.OPEN_REQUESTS

    def due(self) -> list[Request]:
        return [one for one in self.conversation.open_requests if schedule.is_due(one, self.turn.now)]

    def merge(self, request: Request | None = None) -> Merge:
        request = request or self.focus
        return Merge(
            self.turn.flow_of(request), request, self.turn.local(self.sent_at or self.turn.message.at)
        )

    def remark(self, key: str, kind: NoticeKind = "remark", /, **values: Any) -> Notice:
        """One of the engine's own lines."""
        return notice_of(kind, EngineStep("reply", key, values), self.flow, self.turn.entry)

    def notice(self, kind: NoticeKind, step: Step, request: Request) -> Notice:
        """For a step that the engine takes on a request's behalf."""
        return notice_of(kind, step, self.turn.flow_of(request), self.turn.entry, number=request.number)

    def new(self, flow: Flow, given: dict[str, Any], place: int | None = None) -> Request:
        """One that waits its turn at this place among the others, or else last."""
        request = self._numbered(flow, self.conversation.last_number + 1, status="queued", given=given)
        others = self.conversation.others
        self.conversation.others.insert(len(others) if place is None else place, request)
        return request

    def start(self, flow: Flow) -> Request:
        """A new request in focus, in place of one that has ended or that nobody asked for."""
        old = self.conversation.request
        if old:
            self.share(old)
        number = old.number if old and old.status == "idle" else self.conversation.last_number + 1
        request = self.conversation.request = self._numbered(flow, number)
        self.prepare(request)
        return request

    def _numbered(self, flow: Flow, number: int, **parts: Any) -> Request:
        self.conversation.last_number = max(self.conversation.last_number, number)
        trusted = trusted_values(flow, self.conversation.kept)
        return Request(number=number, flow=flow.name, state=trusted, **parts)

    def bring_forward(self, request: Request, behind: int = 0) -> list[Notice]:
        """Give it the focus. The one that had it, if open, goes to this place among the others."""
        old, others = self.focus, [other for other in self.conversation.others if other is not request]
        if request is old:
            return []
        self.share(old)
        if (old.is_open and old.status != "idle") or old.unsettled:
            others.insert(behind, old)
            if not old.waiting:
                questions.take_back(old)
            questions.cover(old)
        self.conversation.request = request
        self.conversation.others = others
        return self.prepare(request)

    def prepare(self, request: Request) -> list[Notice]:
        """Before a request is served: bring its kept values up to date, and take those that it came with."""
        merge = self.merge(request)
        merge.take_kept(self.conversation.kept)
        merge.take_given()
        return self.problems_of(merge)

    def problems_of(self, merge: Merge) -> list[Notice]:
        """A reason that may quote the customer cannot be translated, so other languages go without it."""
        language = (self.conversation.memory.language or self.flow.language).partition("-")[0]
        notices = []
        for key, values in merge.problems:
            can_be_read = language == self.flow.language or isinstance(values["reason"], Words)
            notices.append(self.remark(key if can_be_read else f"{key}_briefly", **values))
        return notices

    def share(self, request: Request, unless_as_in: dict[str, Any] | None = None) -> None:
        customer.share(self.conversation, self.turn.entry, request, unless_as_in)

    def stop_waiting(self, request: Request) -> None:
        if approval := request.approval:
            desk.note_ended(self.conversation, approval, self.turn.now)
        questions.leave_approval(request)
        schedule.stop_waiting(request)
        if request.status == "waiting":
            lifecycle.move(request, "active")

    def close(self, request: Request, outcome: str, with_person: bool = False) -> None:
        """One that is with a person keeps what it needs to go on."""
        self.stop_waiting(request)
        lifecycle.move(request, "with_person" if with_person else "closed", outcome)
        questions.forget(request, keep_answers=with_person)
        self.merge(request).drop_unfinished()
        schedule.clear(request)
        if not with_person:
            journal.clear(request)
            forget(self.conversation, self.merge(request).drop_secrets())
        if not request.unsettled:
            self.conversation.others = [other for other in self.conversation.others if other is not request]

    def withdraw(self, request: Request) -> list[Notice]:
        """Drop an open request. One with effects stays among the others until they have been undone."""
        if request is self.focus:
            # Its values must not be there for a later message to reopen it with.
            lifecycle.want(request)
            lifecycle.move(self.start(self.flow), "closed", "cancelled")
            self.conversation.others.insert(0, request)
        if request.effects:
            lifecycle.move(request, "withdrawing")
            questions.move_on(request)
            schedule.run_at(request, self.turn.now)
            return []
        self.close(request, "cancelled")
        events.give_back(self.conversation, request)
        return [self.notice("dropped", EngineStep("reply", "cancelled"), request)]

    def hand_over(self, reason: str, said: Notice | None = None) -> Notice:
        """A yes that was not acted on does not outlive this, since a person may agree something else."""
        desk.hand_over(self.conversation, reason)
        questions.take_back(self.focus)
        said = said or self.notice("handed_over", EngineStep("handoff", "handoff"), self.focus)
        return said.model_copy(update={"detail": reason[: limits.REASON_CHARS]})

    def recover_lost(self, number: int) -> Request:
        """The request of this number, in focus, although the turn that made or closed it was not kept."""
        conversation = self.conversation
        request = next((one for one in conversation.requests if one.number == number), None)
        request = request or self._numbered(self.turn.entry, number)
        conversation.others = [
            one
            for one in conversation.requests
            if one is not request and ((one.is_open and one.status != "idle") or one.unsettled)
        ]
        conversation.request = request
        return request

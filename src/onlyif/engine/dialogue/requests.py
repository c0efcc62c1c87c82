"""A conversation's requests: the one in focus, those behind it, and the kept values that they share."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from onlyif import limits
from onlyif.engine.context import Turn
from onlyif.engine.dialogue import consent
from onlyif.engine.dialogue.merge import Merge
from onlyif.engine.records import Conversation, Request, Saying
from onlyif.engine.respond.lines import saying
from onlyif.engine.values import renamed, writable
from onlyif.flow.flows import Flow
from onlyif.flow.steps import Step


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

    @property
    def is_full(self) -> bool:
        return len(self.conversation.others) >= limits.OPEN_REQUESTS

    def due(self) -> list[Request]:
        now = self.turn.now
        return [one for one in self.conversation.requests if one.due and one.due <= now and not one.closed]

    def merge(self, request: Request | None = None) -> Merge:
        request = request or self.focus
        return Merge(
            self.turn.flow_of(request), request, self.turn.local(self.sent_at or self.turn.message.at)
        )

    def remark(self, key: str, /, **values: Any) -> Saying:
        """One of the engine's own lines."""
        return saying(Step("reply", key, values), self.flow, self.turn.entry)

    def new(self, flow: Flow, opening: dict[str, Any] | None = None) -> Request:
        """It gets its kept values, and then those of `opening`, when it is first served."""
        self.conversation.last_number += 1
        number = self.conversation.last_number
        return Request(number=number, flow=flow.name, opening=opening or {}, wanted=opening is not None)

    def start(self, flow: Flow) -> Request:
        """A new request in focus, in place of one that is closed or that nobody asked for."""
        old = self.conversation.request
        request = self.new(flow)
        if old and not (old.wanted or old.closed or old.effects):
            self.conversation.last_number, request.number = request.number - 1, old.number
        if old:
            self.share(old)
        self.conversation.request = request
        self.prepare(request)
        return request

    def bring_forward(self, request: Request, behind: int = 0) -> list[Saying]:
        """Give it the focus. The one that had it, if open, goes to this place among the others."""
        old, others = self.focus, [other for other in self.conversation.others if other is not request]
        if request is old:
            return []
        self.share(old)
        if not old.closed and (old.wanted or old.effects or old.waiting):
            others.insert(behind, old)
            if not old.waiting:
                consent.take_back(old)
            self.unask()
        self.conversation.request, self.conversation.others = request, others
        return self.prepare(request)

    def prepare(self, request: Request) -> list[Saying]:
        """Before a request is served: bring its kept values up to date, and take those that it came with."""
        flow, kept, merge = self.turn.flow_of(request), self.conversation.kept, self.merge(request)
        if request.opening is not None:
            opening, request.opening = request.opening, None
            request.state = {name: value for name, value in kept.items() if name in flow.fields}
            merge.give(writable(flow, renamed(flow, opening)), [])
            return [self.remark(key, **values) for key, values in merge.problems]
        # Its own patient, say, stays its own, and nothing that rests on another's is taken over.
        own = {
            n
            for n, spec in flow.fields.items()
            if spec.kept and request.state.get(n) not in (None, kept.get(n))
        }
        for name, spec in flow.fields.items():
            if not spec.kept or (not spec.trusted and name in request.state):
                continue
            differs = any(other in own and not flow.fields[other].trusted for other in spec.rests_on)
            if differs or name not in kept:
                merge.clear(name)
            elif kept[name] != request.state.get(name):
                merge.put(name, kept[name], set(kept))
        return []

    def share(self, request: Request, unless_as_in: dict[str, Any] | None = None) -> None:
        """Copy the request's kept fields to the conversation; with `unless_as_in`, only the changed."""
        flow = self.turn.flow_of(request)
        for name, spec in flow.fields.items() if request.opening is None else ():
            value = request.state.get(name)
            if spec.kept and (unless_as_in is None or unless_as_in.get(name) != value):
                self._keep(name, value, flow)

    def _keep(self, name: str, value: Any, writer: Flow) -> None:
        kept = self.conversation.kept
        old = kept.pop(name, None)
        if value is not None:
            kept[name] = value
        if old not in (None, value):
            # The writer has cleared its own fields. Another flow's may rest on this one too.
            for flow in self.turn.entry.family.values():
                for spec in flow.fields.values():
                    if name in spec.rests_on and spec.name not in writer.fields:
                        self._keep(spec.name, None, writer)

    def trust(self, name: str, value: Any) -> None:
        """A trusted value from the caller holds for the whole conversation.

        An opener's is for its own request and later ones: it may be about another booking than they are.
        """
        for request in self.conversation.requests:
            spec = self.turn.flow_of(request).fields.get(name)
            if spec is None or request.opening is not None:
                continue
            has_its_own = (
                request.wanted and not request.closed and request.state.get(name) not in (None, value)
            )
            if not (has_its_own and self.turn.message.kind == "open"):
                self.merge(request).put(name, value)
            elif spec.kept:
                raise ValueError("an open request has another value, and the field is kept. Use another id")
        self._keep(name, value, self.flow)

    def unask(self) -> None:
        """The customer may not have the open question in mind, so a yes or a number does not answer it."""
        if question := self.focus.question:
            question.turn = None

    def stop_waiting(self, request: Request) -> None:
        if request.waiting and request.waiting.kind == "approval" and consent.awaits_approval(request):
            self.conversation.approval_changed = True
        request.waiting = request.waiting_line = request.ran_at = None

    def close(self, request: Request, outcome: str, resumable: bool = False) -> None:
        self.stop_waiting(request)
        consent.forget(request, keep_spent=resumable)
        request.closed, request.resumable, request.question, request.due = outcome, resumable, None, None
        request.mentions, request.before_correction, request.missing_events = {}, None, []
        request.needs_review = request.withdrawn = False
        request.results = request.results if resumable else {}
        self.conversation.others = [other for other in self.conversation.others if other is not request]

    def withdraw(self, request: Request) -> list[Saying]:
        """Drop an open request. One with effects stays among the others until they have been undone."""
        if request is self.focus:
            request.wanted = True
            self.start(self.flow).closed = "cancelled"
            self.conversation.others.insert(0, request)
        if request.effects:
            request.withdrawn, request.due, request.question = True, self.turn.now, None
            return []
        self.close(request, "cancelled")
        return [self.remark("cancelled")]

    def hand_over(self, reason: str, step: Saying | None = None) -> Saying:
        """A yes that was not acted on does not outlive this, since a person may agree something else."""
        self.conversation.handed_over, self.conversation.reason = True, reason[: limits.REASON_CHARS]
        consent.take_back(self.focus)
        if self.focus.question and self.focus.question.kind == "confirm":
            self.unask()
        return step or saying(Step("handoff", "handoff"), self.flow, self.turn.entry)

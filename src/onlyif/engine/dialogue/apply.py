"""Giving each act of a customer's message to the request that it belongs to."""

from dataclasses import replace
from typing import Any

from onlyif import limits
from onlyif.engine.dialogue import consent
from onlyif.engine.dialogue.applied import Applied
from onlyif.engine.dialogue.merge import Merge, field_name
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.kinds import kind_of
from onlyif.engine.records import Inquiry, Message, Question, Request
from onlyif.engine.respond.locale import Words
from onlyif.engine.understand import answerable
from onlyif.engine.understand.acts import (
    Ask,
    Goodbye,
    Person,
    Query,
    Reading,
    Unclear,
    Values,
    Verdict,
    Withdraw,
)
from onlyif.engine.values import root, value_at, writable
from onlyif.engine.words import fold, may_object
from onlyif.flow.calls import jsonable
from onlyif.flow.state import Attachment


def apply(requests: Requests, message: Message, reading: Reading, applied: Applied) -> Applied:
    """`applied` is what the turn's earlier messages came to, and this one is added to it."""
    conversation, acts = requests.conversation, reading.acts
    conversation.language, applied.mood = reading.language or conversation.language, reading.mood
    applied.texts += [message.text] if message.text else []
    applied.lookups += reading.lookups
    applied.notes.append(f"read: {reading.how}")
    _Application(replace(requests, sent_at=message.at), message, reading, applied).run()
    if requests.turn.message.kind == "hand_back":
        # The operator has answered these, and is the person who was asked for.
        return applied
    if questions := [act.question for act in acts if isinstance(act, Query)]:
        inquiry = Inquiry(message=message.text, questions=questions, lookups=reading.lookups)
        conversation.inquiries = [*conversation.inquiries, inquiry][-limits.INQUIRIES :]
    # Where nothing was asked yet, the flow's own step says what can be typed.
    focus = requests.focus
    expected = focus.question or focus.closed or focus.waiting or consent.noes(focus)
    for unclear in [act for act in acts if isinstance(act, Unclear) and expected]:
        applied.unclear = True
        applied.said.append(requests.remark(unclear.line))
        if unclear.line == "not_understood":
            titles = [Words(flow.title) for flow in requests.turn.entry.family.values()]
            underway = not focus.closed
            applied.said.append(requests.remark("can_type" if underway else "can_do", requests=titles))
    applied.goodbye = any(isinstance(act, Goodbye) for act in acts)
    if any(isinstance(act, Person) for act in acts):
        applied.said.append(requests.hand_over("the customer asked for a person"))
        applied.run = "none"
    return applied


class _Application:
    """The values, verdicts, requests and withdrawals of one message."""

    def __init__(self, requests: Requests, message: Message, reading: Reading, applied: Applied) -> None:
        self.requests, self.reading, self.applied, self.files = (
            requests,
            reading,
            applied,
            message.attachments,
        )
        self.asked = answerable(requests.conversation, message)
        values = next((act for act in reading.acts if isinstance(act, Values)), Values({}))
        self.changes, self.intent = dict(values.changes), values.intent
        self.doubtful = reading.doubtful
        if self.asked and reading.how == "model" and self.intent != "correction":
            self._keep_answer_to_its_field(self.asked)
        self.changes |= message.picks
        self.asks = [act for act in reading.acts if isinstance(act, Ask)]
        self.verdict = next((act.yes for act in reading.acts if isinstance(act, Verdict)), None)
        self._ask_for_other_flows(message.picks)
        request = requests.focus
        about_to_act = request.unsettled or (consent.unspent(request) and not request.waiting)
        self.objects = may_object(message.text)
        if about_to_act and not self.asked and (self.objects or (reading.doubtful and request.unsettled)):
            # After an outage no question is open, and whatever message comes would set the effect off.
            self.verdict = False
        if self.objects and message.seen < requests.turn.number - 1:
            # It crossed a reply, so it may be about a request that has since lost the focus.
            for other in requests.conversation.others:
                consent.take_back(other)

    def run(self) -> None:
        requests, before = self.requests, self.requests.focus
        for act in self.reading.acts:
            if isinstance(act, Withdraw):
                self._withdraw(act.number)
        asked_again = self._take_up_open_requests()
        if self._settle_focus():
            request = requests.focus
            merge = self._give(request, self.changes, self.files)
            if request is before:
                self._verdict(request, merge)
                self._lift_noes(request, merge, asked_again or self._restated)
        self._add_requests()

    def _keep_answer_to_its_field(self, asked: Question) -> None:
        """An answer to one question never silently replaces another stored value."""
        answer, request = self.changes.get(asked.name), self.requests.focus
        if asked.kind != "ask" or answer is None:
            return
        for path in [path for path in self.changes if root(path) != root(asked.name)]:
            if path not in self._trial({path: self.changes[path]}, []).replaced:
                continue
            if set(fold(self.changes[path]).split()) <= set(fold(answer).split()):
                del self.changes[path]
            elif value_at(request.state, path) is not None:
                self.applied.said.append(self.requests.remark("also_changed", field=field_name(path)))
                self.doubtful = True

    def _ask_for_other_flows(self, picks: dict[str, Any]) -> None:
        """A value given by name for another flow's field asks for that flow."""
        family = self.requests.turn.entry.family
        for path, value in picks.items():
            if root(path) in self.requests.flow.fields:
                continue
            if not (owners := [ask for ask in self.asks if root(path) in family[ask.flow].fields]):
                owners = [Ask(name) for name, flow in family.items() if root(path) in flow.fields][:1]
                self.asks += owners
            for owner in owners:
                owner.changes[path] = value

    def _withdraw(self, number: int | None) -> None:
        requests, focus = self.requests, self.requests.focus
        still_open = [one for one in requests.conversation.requests if not (one.closed or one.withdrawn)]
        if number is not None:
            meant = [request for request in still_open if request.number == number]
        elif not focus.closed:
            meant = [focus]
        else:
            meant = still_open if len(still_open) == 1 else []
        for request in meant:
            self.applied.said += requests.withdraw(request)
            self.applied.added = True
        if not meant and focus.effects and not self.asks:
            self.applied.said.append(requests.remark("already_done"))

    def _take_up_open_requests(self) -> bool:
        """Those that the message names by number. True if the one in focus is among them."""
        requests, again = self.requests, False
        still_open = {(one.number, one.flow): one for one in requests.conversation.requests if not one.closed}
        for ask in [ask for ask in self.asks if (ask.number, ask.flow) in still_open]:
            self.asks.remove(ask)
            request = still_open[ask.number or 0, ask.flow]
            if request is requests.focus:
                self.changes, again, request.wanted = self.changes | ask.changes, True, True
                continue
            if request.opening is None:
                self._lift_noes(request, self._give(request, ask.changes, []), True)
            else:
                request.opening |= _storable(ask.changes)
            request.at_once, self.applied.added = not (ask.afterwards or request.withdrawn), True
            request.due = requests.turn.now if request.waiting else request.due
        return again

    def _settle_focus(self) -> bool:
        """Decide which request takes the message's own values. False if it has nothing new for any."""
        requests, focus, flow = self.requests, self.requests.focus, self.requests.flow
        first, self._restated = self.asks[0] if self.asks else None, False
        if first and (focus.closed or not (focus.wanted or self._has_own_values(first))):
            if focus.closed or first.flow != focus.flow:
                # A kept value is the conversation's, even if the next flow has no field for it.
                ours = writable(flow, self.changes).items()
                self._give(focus, {path: v for path, v in ours if flow.fields[root(path)].kept}, [])
                requests.start(requests.turn.entry.family[first.flow])
            elif self._trial(self.changes, []).changed and self._conflicts(first.changes):
                # The message gives this request its values, and asks for a second like it.
                focus.wanted = True
                return True
        elif focus.closed:
            return self._revive()
        elif first and first.flow == focus.flow and self._restates(first):
            self._restated = True
        else:
            return True
        self.changes |= self.asks.pop(0).changes
        self.applied.added |= not self._restated
        requests.focus.wanted = True
        return True

    def _has_own_values(self, first: Ask) -> bool:
        """Whether the message gives the open request something, apart from the one that it asks for."""
        flow = self.requests.flow
        own = writable(flow, self.changes).keys() - first.changes.keys()
        return first.flow != flow.name and any(not flow.fields[root(path)].kept for path in own)

    def _trial(
        self, changes: dict[str, Any], files: list[Attachment], first: dict[str, Any] | None = None
    ) -> Merge:
        """What these changes would do to the request in focus, after `first`."""
        copy = self.requests.focus.model_copy(deep=True)
        self.requests.merge(copy).give(writable(self.requests.flow, first or {}), [])
        described = dict(copy.mentions)
        trial = self.requests.merge(copy)
        trial.give(writable(trial.flow, changes), files)
        trial.replaced |= {path for path, said in described.items() if copy.mentions.get(path, said) != said}
        return trial

    def _conflicts(self, changes: dict[str, Any]) -> bool:
        return bool(self._trial(changes, [], self.changes).replaced)

    def _restates(self, ask: Ask) -> bool:
        """Whether a request for the flow in focus is that request again, and not a second one."""
        focus, flow = self.requests.focus, self.requests.flow
        if self.intent == "correction" or consent.noes(focus):
            # It holds the correction, unless the message gives that apart from it.
            return not (self.changes and self._conflicts(ask.changes))
        if self.verdict or focus.waiting or self._conflicts(ask.changes):
            return False
        own = [name for name, spec in flow.fields.items() if not (spec.kept or spec.trusted)]
        if not any(name in focus.state or name in focus.mentions for name in own):
            return True
        return bool(ask.changes) and not self._trial(ask.changes, []).changed

    def _revive(self) -> bool:
        """After a request has closed: reopen it, start another, or return False if there is nothing new."""
        requests, focus = self.requests, self.requests.focus
        if kind_of(requests.flow).reads_text:
            return bool(requests.start(requests.flow))
        trial = self._trial(self.changes, self.files)
        by_operator = requests.turn.message.kind == "hand_back" and not self.reading.acts and not self.files
        if not (trial.changed or trial.problems):
            return False
        if by_operator and all(requests.flow.fields[root(path)].kept for path in trial.changed):
            requests.merge().give(writable(requests.flow, self.changes), [])
            return False
        if not focus.effects and not by_operator:
            focus.closed = None
        elif self.intent == "correction":
            self.applied.said.append(requests.remark("already_done"))
            return False
        elif not self._trial(self.changes, []).changed and self.files:
            self.applied.said.append(requests.remark("extra_file"))
            return False
        elif self.intent == "aside" and self.changes:
            return False
        else:
            requests.start(requests.flow)
        return True

    def _give(self, request: Request, changes: dict[str, Any], files: list[Attachment]) -> Merge:
        parts = {"flow", "state", "offers", "mentions", "question"}
        before = Request.model_validate(request.model_dump(include=parts)) if request.effects else None
        merge = self.requests.merge(request)
        merge.give(writable(merge.flow, changes), files)
        self.applied.said += [self.requests.remark(key, **values) for key, values in merge.problems]
        # A remark during a wait, such as "I have paid", casts no doubt on what was agreed before it.
        request.needs_review |= self.doubtful and bool(not request.waiting or merge.changed or self.objects)
        if merge.changed:
            request.wanted = self.applied.changed = True
            self.applied.added |= bool(merge.changed - merge.replaced)
        if merge.replaced and not request.closed:
            request.before_correction = request.before_correction or before
        return merge

    def _verdict(self, request: Request, merge: Merge) -> None:
        requests, wants_person = self.requests, any(isinstance(act, Person) for act in self.reading.acts)
        if self.asked and self.asked.kind == "confirm":
            # "Yes, but ..." is not a yes to what was shown.
            hedged = merge.replaced or merge.problems or wants_person or self.intent == "correction"
            if self.verdict is False or (self.verdict and not hedged):
                consent.answer(request, "confirm", self.verdict, merge.flow, requests.turn.now)
                request.question = request.question if self.verdict else None
            elif hedged or self.doubtful or any(isinstance(act, Unclear) for act in self.reading.acts):
                consent.take_back(request)
        elif self.verdict is False and not self.asked:
            # A no to nothing in particular takes back any yes that has not been acted on.
            self._no_to_a_covered_question(request)
            consent.take_back(request)
            if request.unsettled:
                self.applied.said += requests.withdraw(request)
            elif request.effects and not (request.question or request.waiting or consent.noes(request)):
                self.applied.said.append(requests.remark("already_done"))

    def _no_to_a_covered_question(self, request: Request) -> None:
        """A yes needs the question to be fresh in mind. A no counts for the last confirmation on screen."""
        requests, behind = self.requests, self.requests.conversation.others[:1]
        if behind and not (
            request.question or request.effects or request.waiting or consent.is_involved(request)
        ):
            # This request took the focus in a turn that failed, so the customer has not heard of it.
            if (question := behind[0].question) and question.kind == "confirm":
                self.applied.said.append(requests.remark("next_request", request=Words(requests.flow.title)))
            request = behind[0]
        question = request.question
        if question and question.kind == "confirm" and (question.hidden_in or not question.turn):
            consent.answer(request, "confirm", False, requests.turn.flow_of(request), requests.turn.now)
            request.question = None

    def _lift_noes(self, request: Request, merge: Merge, asked_again: bool) -> None:
        # What the flow asks after a no, such as the reason for it, changes nothing that was refused.
        question = request.question
        answered = {question.name} if question and question.kind == "ask" and not question.replaces else set()
        changed = bool(merge.replaced or merge.problems or merge.changed - answered)
        if changed or (asked_again and self.verdict is not False):
            consent.lift_noes(request, denials_too=changed)

    def _add_requests(self) -> None:
        requests, others = self.requests, self.requests.conversation.others
        # One that came with the request in focus, or is another like it, follows that one.
        follows = self.applied.added and not requests.focus.question
        place = sum(other.at_once for other in others)
        for ask in self.asks:
            if requests.is_full:
                self.applied.said.append(requests.remark("queue_full"))
                break
            request = requests.new(requests.turn.entry.family[ask.flow], _storable(ask.changes))
            sibling = ask.flow == requests.focus.flow and self.applied.changed
            request.at_once = not (ask.afterwards or follows or sibling)
            request.needs_review = self.doubtful
            others.insert(len(others) if ask.afterwards else place, request)
            place += not ask.afterwards
            if not request.at_once:
                self.applied.said.append(requests.remark("queued"))
        self.applied.added |= bool(self.asks)


def _storable(changes: dict[str, Any]) -> dict[str, Any]:
    """A value that could not be read is left out, and its flow will ask for it."""
    return {path: jsonable(value) for path, value in changes.items() if not isinstance(value, ValueError)}

"""Giving each act of a customer's message to the request that it belongs to."""

from dataclasses import replace
from typing import Any

from onlyif.engine import memory
from onlyif.engine.dialogue import attention, lifecycle, questions, schedule, twins, verdicts, withdrawing
from onlyif.engine.dialogue.announcing import name_of
from onlyif.engine.dialogue.merge import Merge, field_name
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.kinds import kind_of
from onlyif.engine.records import Inquiry, Message, Notice, NoticeKind, Question, Request, happened
from onlyif.engine.understand.acts import (
    Ask,
    Goodbye,
    NeedsTime,
    Person,
    Query,
    Reading,
    Unclear,
    Values,
    Verdict,
    WantsRepeat,
    Withdraw,
)
from onlyif.engine.understand.choices import sole_choice
from onlyif.engine.values import root, schema_at, value_at, writable
from onlyif.engine.words import fold, forbids, may_object, may_withdraw, says_stop
from onlyif.flow.calls import jsonable
from onlyif.flow.state import REPORTED, Attachment
from onlyif.flow.wording import Words


def apply(requests: Requests, message: Message, reading: Reading) -> list[Notice]:
    conversation, acts = requests.conversation, reading.acts
    requests = replace(requests, sent_at=message.at)
    memory.note_language(conversation, reading.language)
    notices = [Notice(kind="note", detail=f"read: {reading.how}")]
    if message.for_operator:
        _apply_what_an_operator_was_told(requests, message, reading)
        return notices
    notices += _Application(requests, message, reading).run()
    if requests.turn.message.kind == "hand_back":
        # The operator has answered these, and is the person who was asked for.
        return notices
    if asked := [act.question for act in acts if isinstance(act, Query)]:
        inquiry = Inquiry(
            message=message.text, questions=asked, search=reading.search, lookups=reading.lookups
        )
        memory.add_inquiry(conversation, inquiry)
    notices += [
        notice for act in acts if isinstance(act, Unclear) for notice in _not_understood(requests, act)
    ]
    if reading.acknowledge != "none":
        notices.append(requests.remark(reading.acknowledge, "acknowledged"))
    notices += [Notice(kind="needs_time") for act in acts if isinstance(act, NeedsTime)]
    notices += [Notice(kind="wants_repeat") for act in acts if isinstance(act, WantsRepeat)]
    if any(isinstance(act, Goodbye) for act in acts):
        notices.append(requests.remark("goodbye", "leaving"))
    if any(isinstance(act, Person) for act in acts):
        notices.append(requests.hand_over("the customer asked for a person"))
    return notices


def _apply_what_an_operator_was_told(requests: Requests, message: Message, reading: Reading) -> None:
    """It gives no value, yes or request. Its files are kept, and calling it off holds the request."""
    numbers = [act.number for act in reading.acts if isinstance(act, Withdraw)]
    if not numbers and _may_call_off(requests.focus, message.text, reading):
        # Nothing says which request is meant, and one that waits would go on with no further word.
        numbers = [None, *(one.number for one in requests.conversation.open_requests if one.waiting)]
    for number in numbers:
        withdrawing.hold(requests, message, number)
    focus, merge = requests.focus, requests.merge()
    if focus.is_open or not focus.effects:
        merge.give({}, message.attachments)
    if merge.changed and not focus.is_open:
        lifecycle.move(focus, "active")


def _may_call_off(request: Request, text: str, reading: Reading) -> bool:
    if reading.how == "model":
        return forbids(text) or (says_stop(text) and Verdict(False) in reading.acts)
    return says_stop(text) or may_withdraw(text) or (reading.unplaced and request.is_confirmed)


def _not_understood(requests: Requests, unclear: Unclear) -> list[Notice]:
    focus = requests.focus
    if focus.is_open and not (focus.question or focus.waiting or questions.noes(focus)):
        # Nothing was asked yet, so the flow's own step says what can be typed.
        return []
    is_asked_about_it = focus.question and focus.question.asks_whether_to_drop
    if focus.maybe_withdrawn == "hold" and not is_asked_about_it:
        # It was taken as an objection, and the reply asks whether to drop the request.
        return []
    notices = [requests.remark(unclear.line, "not_understood")]
    if unclear.line == "not_understood":
        notices.append(_what_can_be_typed(requests))
    return notices


def _what_can_be_typed(requests: Requests) -> Notice:
    """Abilities are listed only if there are several, and the customer has not asked for one."""
    if requests.conversation.open_requests:
        return requests.remark("can_type")
    titles = [Words(flow.title) for flow in requests.turn.entry.family.values()]
    return requests.remark("can_do", requests=titles) if titles[1:] else requests.remark("can_ask")


class _Application:
    """The values, verdicts, requests and withdrawals of one message."""

    def __init__(self, requests: Requests, message: Message, reading: Reading) -> None:
        self.requests, self.message, self.reading = requests, message, reading
        self.notices: list[Notice] = []
        self.files, self.asked = message.attachments, requests.focus.question_named(message.answers)
        values = next((act for act in reading.acts if isinstance(act, Values)), Values({}))
        self.changes, self.intent = dict(values.changes), values.intent
        self.doubtful, self.objects = reading.doubtful, may_object(message.text)
        if self.asked and reading.how == "model" and self.intent != "correction":
            self._keep_answer_to_its_field(self.asked)
        self.changes |= message.picks
        if requests.flow.gives_instructions and not (self.asked and self.asked.instruction):
            # A report counts only as the answer to an instruction that the customer has seen.
            self.changes.pop(REPORTED, None)
        asks = [self._with_values_of_twin(act) for act in reading.acts if isinstance(act, Ask)]
        # One message that asks twice for the same thing wants two.
        self.asks = [replace(ask, another=True) if ask in asks[:n] else ask for n, ask in enumerate(asks)]
        self.verdict = next((act.yes for act in reading.acts if isinstance(act, Verdict)), None)
        if self.verdict and self.asked and (sole := sole_choice(requests.focus, self.asked)):
            is_list = schema_at(requests.flow, self.asked.name).get("type") == "array"
            self.changes.setdefault(self.asked.name, [sole.value] if is_list else sole.value)
        self._ask_for_other_flows(message.picks)
        # The message asks for the request in focus once more.
        self.asks_again = False

    def run(self) -> list[Notice]:
        requests, before = self.requests, self.requests.focus
        self._mind_an_objection()
        withdrawals = [act for act in self.reading.acts if isinstance(act, Withdraw)]
        for act in withdrawals:
            self.notices += withdrawing.withdraw(requests, self.message, act.number, bool(self.asks))
        attention.note_read(requests.conversation)
        self._take_up_open_requests()
        if self._settle_focus():
            request = requests.focus
            merge = self._give(request, self.changes, self.files)
            if request is before:
                self._take_verdict(request, merge)
                self._lift_noes(request, merge, self.asks_again)
        self._add_requests()
        return self.notices

    def _note(self, kind: NoticeKind) -> None:
        self.notices.append(Notice(kind=kind))

    def _mind_an_objection(self) -> None:
        requests, request = self.requests, self.requests.focus
        crossed_a_reply = self.message.seen < requests.turn.number - 1
        expects_message = (self.asked or request.unsettled) and not crossed_a_reply
        stops_job = self.reading.unplaced and request.is_confirmed and not expects_message
        if stops_job:
            # No model reads for a job, so words that it cannot place may be a correction.
            self.objects = True
            questions.take_back(request)
        about_to_act = request.unsettled or (questions.unspent(request) and not request.waiting)
        doubts_retry = self.reading.doubtful and request.unsettled
        if about_to_act and not self.asked and (self.objects or doubts_retry):
            # After an outage no question is open, and whatever message comes would set the effect off.
            self.verdict = False
        if self.objects and crossed_a_reply:
            # It may be about a request that has since lost the focus.
            for other in requests.conversation.others:
                questions.take_back(other)
        names_withdrawal = any(isinstance(act, Withdraw) for act in self.reading.acts)
        # One who has not been told how far it has got may mean a mere "wait" as a no.
        is_in_the_dark = crossed_a_reply or request.schedule.failures
        calls_off = self.reading.is_empty and not self.asked and forbids(self.message.text)
        says_no = self.verdict is False or (self.objects and is_in_the_dark) or stops_job or calls_off
        if names_withdrawal:
            return
        if self._calls_off_in_place_of_answer():
            self.notices += withdrawing.hold_in_place_of_answer(requests, self.message)
        if says_no:
            withdrawing.hold_if_under_way(request, self.message)
        is_correction = self.intent == "correction"
        is_leaving = any(isinstance(act, Goodbye) for act in self.reading.acts)
        is_about_something_else = request.is_open or self.changes or self.asks
        if is_about_something_else or (is_leaving and not says_stop(self.message.text)):
            return
        if says_no or is_correction:
            self.notices += withdrawing.doubt_those_waiting(requests, self.message, is_correction)

    def _calls_off_in_place_of_answer(self) -> bool:
        request, text = self.requests.focus, self.message.text
        is_asked_for_value = request.question and request.question.kind == "ask"
        if not is_asked_for_value or self.changes or request.unsettled or questions.noes(request):
            return False
        return forbids(text) or (self.verdict is False and says_stop(text))

    def _with_values_of_twin(self, ask: Ask) -> Ask:
        """After "that is under way", a bare "another one" is a second just like it."""
        conversation = self.requests.conversation
        for twin in conversation.open_requests:
            if ask.another and (twin.number, twin.flow) == (conversation.attention.told_under_way, ask.flow):
                return replace(ask, number=None, changes=ask.changes or twins.own_values(self.requests, twin))
        return ask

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
                self.notices.append(self.requests.remark("also_changed", field=field_name(path)))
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

    def _take_up_open_requests(self) -> None:
        """Those that the message names by number."""
        requests = self.requests
        still_open = {(one.number, one.flow): one for one in requests.conversation.open_requests}
        for ask in [ask for ask in self.asks if (ask.number, ask.flow) in still_open]:
            self.asks.remove(ask)
            request = still_open[ask.number or 0, ask.flow]
            if request is requests.focus:
                self.changes |= ask.changes
                self.asks_again = True
                lifecycle.want(request)
            elif request.status != "withdrawing":
                self.notices += requests.prepare(request)
                merge = self._give(request, ask.changes, [])
                self._lift_noes(request, merge, asked_again=True)
                self._note("added")
                if self._only_adds_to(request, ask):
                    # If the request in focus moves on too, the reply shows that the message was heard.
                    if merge.changed and not (self.changes or self.verdict):
                        name = name_of(requests, request)
                        self.notices.append(requests.remark("noted_for_later", request=name))
                elif not ask.afterwards:
                    lifecycle.move(request, "interrupting")
                elif request.waiting:
                    schedule.run_at(request, requests.turn.now)

    def _only_adds_to(self, other: Request, ask: Ask) -> bool:
        """A value for a request that waits its turn leaves the focus where it is.

        One that is under way must run at once, since the value may be a correction that cannot wait.
        """
        is_under_way = other.effects or other.waiting
        return bool(ask.changes and self.requests.focus.question) and not (ask.first or is_under_way)

    def _settle_focus(self) -> bool:
        """Decide which request takes the message's own values. False if it has nothing new for any."""
        requests, focus = self.requests, self.requests.focus
        if not self.asks:
            return focus.is_open or self._revive()
        first = self.asks[0]
        if not focus.is_open or (focus.status == "idle" and not self._has_own_values(first)):
            if not focus.is_open or first.flow != focus.flow:
                self._start_in_its_place(first)
            elif self._trial(self.changes, []).changed and self._conflicts(first.changes):
                # The message gives this request its values, and asks for a second like it.
                lifecycle.want(focus)
                return True
            self._note("added")
            if first.another:
                lifecycle.set_apart(requests.focus)
        elif first.flow == focus.flow and self._restates(first):
            self.asks_again = True
        else:
            return True
        self.changes |= self.asks.pop(0).changes
        lifecycle.want(requests.focus)
        return True

    def _start_in_its_place(self, ask: Ask) -> None:
        requests, flow = self.requests, self.requests.flow
        # A kept value is the conversation's, even if the next flow has no field for it.
        kept = {path: v for path, v in writable(flow, self.changes).items() if flow.fields[root(path)].kept}
        self._give(requests.focus, kept, [])
        requests.start(requests.turn.entry.family[ask.flow])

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
        focus = self.requests.focus
        if self.intent == "correction" or questions.noes(focus):
            # Treat the new request as a correction, unless their values conflict.
            return not (self.changes and self._conflicts(ask.changes))
        if self.verdict or focus.waiting or self._conflicts(ask.changes):
            return False
        if not (twins.own_values(self.requests, focus) or focus.mentions):
            return True
        return bool(ask.changes) and not ask.another and not self._trial(ask.changes, []).changed

    def _revive(self) -> bool:
        """After a request has closed: reopen it, start another, or return False if there is nothing new."""
        requests, focus = self.requests, self.requests.focus
        if kind_of(requests.flow).reads_text:
            return bool(requests.start(requests.flow))
        trial = self._trial(self.changes, self.files)
        by_operator = self.message.kind == "hand_back"
        if not (trial.changed or trial.problems):
            return False
        if by_operator and all(requests.flow.fields[root(path)].kept for path in trial.changed):
            requests.merge().give(writable(requests.flow, self.changes), [])
            return False
        if not focus.effects and not by_operator:
            lifecycle.move(focus, "active")
        elif self.intent == "correction":
            self.notices.append(requests.remark("already_done"))
            return False
        elif not self._trial(self.changes, []).changed and self.files:
            self.notices.append(requests.remark("extra_file"))
            return False
        elif self.intent == "aside" and self.changes:
            return False
        else:
            requests.start(requests.flow)
        return True

    def _give(self, request: Request, changes: dict[str, Any], files: list[Attachment]) -> Merge:
        merge = self.requests.merge(request)
        before = merge.snapshot() if request.effects else None
        merge.give(writable(merge.flow, changes), files)
        self.notices += self.requests.problems_of(merge)
        # A remark during a wait, such as "I have paid", casts no doubt on what was agreed before it.
        if self.doubtful and (not request.waiting or merge.changed or self.objects):
            questions.doubt_reading(request, True)
        if merge.changed:
            lifecycle.want(request)
            self._note("changed")
        if merge.changed - merge.replaced:
            self._note("added")
        if before and merge.replaced and request.is_open:
            merge.await_acceptance(before)
        return merge

    def _take_verdict(self, request: Request, merge: Merge) -> None:
        acts = self.reading.acts
        if self.asked and self.asked.kind == "confirm":
            # "Yes, but ..." is not a yes to what was shown.
            wants_person = any(isinstance(act, Person) for act in acts)
            hedged = merge.replaced or merge.problems or wants_person or self.intent == "correction"
            if self.verdict is False or (self.verdict and not hedged):
                self.notices += verdicts.answer(self.requests, self.asked, self.verdict)
            elif hedged or self.doubtful or any(isinstance(act, Unclear | NeedsTime) for act in acts):
                questions.take_back(request)
                if self.asked.asks_whether_to_drop and (self.objects or Unclear("yes_or_no") in acts):
                    questions.doubt_withdrawal(request, "hold")
        elif self.verdict is False and not self.asked:
            self.notices += verdicts.no_to_nothing_open(self.requests)
        elif self.verdict and not self.asked and request.question and request.question.kind == "confirm":
            self.notices.append(self.requests.remark("earlier_question"))
        if (
            not merge.changed
            and questions.noes(request)
            and verdicts.clear_what_is_named(merge, self.message.text)
        ):
            self._note("changed")

    def _lift_noes(self, request: Request, merge: Merge, asked_again: bool) -> None:
        # What the flow asks after a no, such as the reason for it, changes nothing that was refused.
        question = request.question
        answered = {question.name} if question and question.kind == "ask" and not question.replaces else set()
        changed = bool(merge.replaced or merge.problems or merge.changed - answered)
        if changed or (asked_again and self.verdict is not False):
            questions.lift_noes(request, denials_too=changed)

    def _return_to(self, twin: Request, repeat: Request) -> None:
        self.requests.close(repeat, "repeat")
        self.notices.append(twins.say_under_way(self.requests, twin))
        if twin is not self.requests.focus:
            lifecycle.move(twin, "interrupting")

    def _add_requests(self) -> None:
        requests = self.requests
        # One that came with the request in focus, or is another like it, follows that one.
        follows = happened(self.notices, "added") and not requests.focus.question
        place = sum(other.status == "interrupting" for other in requests.conversation.others)
        for ask in self.asks:
            if requests.is_full:
                self.notices.append(requests.remark("queue_full"))
                break
            flow = requests.turn.entry.family[ask.flow]
            request = requests.new(flow, _storable(ask.changes), None if ask.afterwards else place)
            questions.doubt_reading(request, self.doubtful)
            if ask.another:
                lifecycle.set_apart(request)
            if twin := twins.twin_on_arrival(requests, request):
                self._return_to(twin, request)
                continue
            place += not ask.afterwards
            is_sibling = ask.flow == requests.focus.flow and happened(self.notices, "changed")
            if flow in requests.flow.goes_after or not (ask.afterwards or follows or is_sibling):
                lifecycle.move(request, "interrupting")
        if self.asks:
            self._note("added")


def _storable(changes: dict[str, Any]) -> dict[str, Any]:
    """A value that could not be read is left out, and its flow will ask for it."""
    return {path: jsonable(value) for path, value in changes.items() if not isinstance(value, ValueError)}

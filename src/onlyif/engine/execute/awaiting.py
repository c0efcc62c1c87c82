"""What an awaited step gives. One that has no answer yet ends the run, as if the flow had returned it."""

from collections import Counter
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from onlyif.engine.dialogue import clock, events, journal, questions
from onlyif.engine.execute.halts import Reached
from onlyif.engine.records import Event, Question
from onlyif.engine.values import root, value_at
from onlyif.errors import DefinitionError
from onlyif.flow.calls import digest, jsonable
from onlyif.flow.state import REPORTED
from onlyif.flow.steps import Step

if TYPE_CHECKING:
    from onlyif.engine.execute.run import FlowRun


class Awaiting:
    """For one run of one request's flow. Each method gives the answer, or raises `Reached`."""

    def __init__(self, run: "FlowRun") -> None:
        self.run, self.request = run, run.request
        # The yes that a trial runs without. It came in time, so its deadline does not pass.
        self.on_trial: Question | None = None
        self._seen: Counter[str] = Counter()
        self._given: list[Event] = []

    def answer_to(self, step: Step) -> Any:
        if step.instruction:
            return self._report(step)
        if step.kind == "ask":
            return self._value(step)
        if step.kind == "wait":
            return self._event(step)
        return self._yes(step)

    def _occurrence(self, *parts: str) -> str:
        """A key for this time that the run comes to the step."""
        name = ":".join(parts)
        self._seen[name] += 1
        return f"{name}:{self._seen[name]}"

    def _value(self, step: Step) -> Any:
        if step.has_choices and not step.choices:
            raise DefinitionError(f"ask({step.name!r}) has no choices to offer. Test for that above it.")
        # A default is no answer, so this looks at what is stored.
        stored = value_at(self.request.state, step.name)
        if stored in (None, []) or root(step.name) not in self.run.flow.fields:
            raise Reached(step)
        value: Any = self.run.state
        for part in step.name.split("."):
            value = value[int(part)] if isinstance(value, list | tuple) else getattr(value, part)
        items = value if isinstance(stored, list) else [value]
        if value is None or (step.has_choices and not all(_is_offered(item, step) for item in items)):
            raise Reached(step)
        return value

    def _yes(self, step: Step) -> bool:
        deadline = self._deadline(step)
        if self.run.gate.rely_on([yes for yes in questions.yeses(self.request) if questions.puts(step, yes)]):
            return True
        came_in_time = self.on_trial is not None and questions.puts(step, self.on_trial)
        if deadline and self.run.turn.now >= deadline and not came_in_time:
            return False
        raise Reached(step)

    def _event(self, step: Step) -> Any:
        run, deadline = self.run, self._deadline(step)
        name, key = events.identity(step.name, step.key)
        found = events.find(run.requests.conversation, name, key, self.request.number, run.replaying.reached)
        if found and self._has_served(found):
            run.note_missing(name, key)
        elif found and (deadline is None or found.at < deadline):
            self._given.append(found)
            data = run.event(name, key)
            return True if data == {} else data
        if deadline and run.turn.now >= deadline:
            return None
        raise Reached(step)

    def _has_served(self, event: Event) -> bool:
        """An earlier wait of this run gave it, and an effect has used it up since."""
        is_used = event.used_by.get(self.request.number) in self.run.replaying.reached
        return is_used and any(event is given for given in self._given)

    def _deadline(self, step: Step) -> datetime | None:
        """Later runs get the same clock above it, so `now() + WEEK` does not slide."""
        if step.until is None:
            return None
        self.run.replaying.fix_clock(self._occurrence(step.kind, step.name, step.key))
        return clock.deadline_for(step.until, self.run.turn)

    def _report(self, step: Step) -> str:
        request, replaying = self.request, self.run.replaying
        if not step.choices:
            raise DefinitionError(
                f"instruct({step.instruction!r}) has no choices. List what can be reported."
            )
        key = self._occurrence(step.instruction, digest(jsonable(step.values)))
        if key in request.journal.reports:
            replaying.reached.add(key)
            return request.journal.reports[key]
        question, merge = request.question, self.run.requests.merge(request)
        was_told = question is not None and question.instruction == key and question.delivered
        said = request.state.get(REPORTED) if was_told else None
        merge.clear(REPORTED)
        if not was_told:
            merge.drop_mention(REPORTED)
        replaying.reached.add(key)
        replaying.commit(key)
        if said is None or not _is_offered(said, step):
            raise Reached(replace(step, key=key))
        journal.note_report(request, key, said)
        questions.move_on(request)
        merge.offer(REPORTED, [])
        return str(said)


def _is_offered(value: Any, step: Step) -> bool:
    """A choice may be written as text, such as "2027-03-08" for a date."""
    return any(one.value == value or str(jsonable(one.value)) == str(jsonable(value)) for one in step.choices)

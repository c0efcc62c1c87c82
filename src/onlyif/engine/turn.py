"""One turn: read the message, merge it, run the flow to a step, and word the reply."""

from collections.abc import MutableMapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from onlyif import limits
from onlyif.engine import speech
from onlyif.engine.app import App, describe
from onlyif.engine.given import Rejected, take_named
from onlyif.engine.outbox import Outbox
from onlyif.engine.patterns import Reader, Reading
from onlyif.engine.prompts import Mood
from onlyif.engine.reading import read
from onlyif.engine.records import Conversation, Message, Question, StepView
from onlyif.engine.replay.stepper import OverLimit, Stepper
from onlyif.engine.requests import Requests
from onlyif.engine.run import Diverged, FlowRun, GiveWay, Unconfirmed
from onlyif.engine.serving import Serving
from onlyif.errors import InputError
from onlyif.flow.calls import Call, CallFailed, Result, digest
from onlyif.flow.flows import Flow
from onlyif.flow.steps import Step


@dataclass(frozen=True)
class Deployment:
    """What a release or a worker can change. It acts only through decisions, which are recorded."""

    app: App
    has_model: bool = False
    spending_limit: float = 10
    phrases: MutableMapping[str, str] | None = None


@dataclass
class Turn:
    world: Deployment
    entry: Flow
    conversation: Conversation
    message: Message
    stepper: Stepper
    # The conversation's id and origin.
    scope: tuple[str, str]
    started: list[str]
    waiting: bool
    # What the turn comes to, beside the outbox's step.
    text: str = ""
    problem: str | None = None
    notes: list[str] = field(default_factory=list)
    _texts: list[str] = field(default_factory=list)
    _mood: Mood = "neutral"
    _may_phrase: bool = True

    def __post_init__(self) -> None:
        self.is_job = self.entry.kind == "job"
        # No caller of the customer's is waiting for what a timer or an operator starts.
        self.delivered = self.message.kind not in ("say", "start") and not self.is_job
        self._now = self._local(self.message)
        self.requests = Requests(self.entry, self.conversation, self._now)
        self.outbox = Outbox(self.requests, self.conversation.unsaid)
        self.serving = Serving(self.requests, self.outbox, self._new_run, self.world.has_model)

    async def perform(self, call: Call) -> Result:
        """The engine's own prompts are awaited with the turn as their context."""
        return await self.stepper.perform(call)

    async def take(self) -> None:
        try:
            await self._act()
        except GiveWay:
            self.outbox.remark()
            self.outbox.step = None
            return self._hold_free_text()
        except Rejected:
            raise
        except OverLimit:
            self.conversation.limited = True
            self._hold_free_text()
            self._stop("spending_limit", "The spending limit is reached. An operator raises it with `lift`.")
        except Unconfirmed as error:
            self._hold_free_text()
            self._stop("unconfirmed", str(error))
        except Diverged as error:
            self._hand_over(str(error))
        except CallFailed as error:
            self._may_phrase = False
            if _may_pass(error):
                self._hold_free_text()
            else:
                self.conversation.interrupted = None
            final = "unreadable" if error.name in self.world.app.prompts else "error"
            self._stop("unavailable" if _may_pass(error) else final, str(error))
        except Exception as error:
            self._may_phrase, self.conversation.unread, self.conversation.interrupted = False, [], None
            self._stop("error", str(error) if isinstance(error, InputError) else describe(error))
        if set(self.started) - set(self.stepper.used) and not self.conversation.handed_over:
            self.outbox.lines.clear()
            self._hand_over("an effect was performed in this turn that the changed rule no longer reaches")
        await self._word()

    async def _act(self) -> None:
        conversation, message, requests = self.conversation, self.message, self.requests
        form = take_named(requests, message)
        match message.kind:
            case "start" if not self.is_job:
                raise Rejected(f"{self.entry.name} is a conversation, not a job. Use `say` or `chat`.")
            case "operator" if self.is_job:
                raise Rejected(f"{self.entry.name} is a job, with no customer. Use `say` to resume it.")
            case "operator":
                self.outbox.unask()
                return self.outbox.say(Step("reply", "operator", text=message.text))
            case "remind":
                if requests.current.question is None:
                    raise Rejected("No question is open.")
                conversation.reminders += 1
                requests.remarks.append(("reminder", {}))
                return self.outbox.ask(requests.current.question)
            case "hand_back":
                if not conversation.handed_over:
                    raise Rejected("It is not with a person, so there is nothing to hand back.")
                conversation.handed_over, requests.current.question = False, None
                conversation.unread, conversation.interrupted = [], None
                if message.fields:
                    requests.current.closed = None
            case "lift" if not conversation.limited and not self.is_job:
                self.delivered = False
                return self.outbox.say(
                    Step("reply", "lifted", text=f"The limit is now ${conversation.limit:.2f}.")
                )
        conversation.reminders, conversation.limited = 0, False
        if conversation.handed_over:
            if not requests.current.closed and not requests.current.effects:
                requests.take(Reading(), form, message.attachments, None)
            return self.outbox.say(Step("handoff", "with_person"))
        if message.kind in ("say", "start") or form:
            conversation.unread.append(message.model_copy(update={"picks": form, "fields": {}, "trace": {}}))
        if held := conversation.interrupted:
            self._texts, self._now = [held.text], self._local(held)
            await self.serving.serve()
            self._texts, self._now, conversation.interrupted = [], self._local(message), None
        if self._free_text and not conversation.unread:
            return None if held else self.outbox.say(Step("reply", "closing"))
        if await self._read_all():
            await self.serving.serve()

    async def _read_all(self) -> bool:
        """Read the held messages and this one, in order. False if the flow should not run."""
        conversation, requests, wants_person = self.conversation, self.requests, False
        while conversation.unread:
            message, question = conversation.unread[0], requests.current.question
            asked = question if question and question.turn and question.turn <= message.seen else None
            requests.now = self._local(message)
            reading = Reading() if self._free_text else await self._read(message, asked)
            conversation.unread.pop(0)
            self._texts += [message.text] if message.text else []
            conversation.language, self._mood = reading.language or conversation.language, reading.mood
            if reading.kind == "question":
                await self._answer(message.text, asked)
            requests.take(reading, message.picks, message.attachments, asked)
            wants_person = wants_person or reading.kind == "person"
        if wants_person:
            self.outbox.say(Step("handoff", "handoff"))
        elif requests.declined:
            requests.current.question = None
            self.outbox.say(Step("reply", "what_to_change"))
        return not (wants_person or requests.declined)

    async def _read(self, message: Message, asked: Question | None) -> Reading:
        requests = self.requests
        reader = Reader(self.entry, requests.flow, requests.current, asked, requests.now)
        try:
            reading, how = await read(reader, message.text.strip(), self.world.has_model)
        except (CallFailed, OverLimit) as error:
            # It may have been a "no", so a yes that has not been acted on does not outlive it.
            requests.current.take_back_yeses()
            if isinstance(error, CallFailed) and not _may_pass(error):
                # Its words are lost to us, but a file or a form's value is not.
                self.conversation.unread.pop(0)
                requests.take(Reading(), message.picks, message.attachments, None)
            raise
        self.notes.append(f"read: {how}")
        return reading

    async def _answer(self, text: str, asked: Question | None) -> None:
        flow = self.requests.flow
        facts = {name: speech.show(value, flow) for name, value in asked.line.values.items()} if asked else {}
        knowledge = flow.knowledge or self.entry.knowledge
        said = await speech.answer(text, knowledge, facts, self._language, self.world.has_model)
        self.outbox.say(Step("reply", "answer", text=said) if said else Step("reply", "dont_know"))

    def _new_run(self) -> FlowRun:
        return FlowRun(
            self.requests.flow,
            self.requests.current,
            self.stepper,
            now=self._now,
            message="\n".join(self._texts),
            recent=list(self.conversation.recent),
            has_model=self.world.has_model,
            correlation_id=self.message.trace.get("correlation_id") or self.scope[0],
            scope=self.scope,
            spending_left=(self.conversation.limit or self.entry.spending_limit or self.world.spending_limit)
            - self.conversation.spent,
            started=self.started,
            corrected=self.requests.corrected or self.conversation.uncorrected is not None,
            waiting=self.waiting and self.message.kind == "say" and not self.is_job,
        )

    def _hold_free_text(self) -> None:
        """Nothing of a free-text message is in the state, so it is held like one that could not be read."""
        if not self._free_text or self.conversation.interrupted:
            return
        held = Message(id=self.message.id, at=self.message.at, text="\n".join(self._texts))
        if self.started:
            self.conversation.interrupted = held
        else:
            self.conversation.unread = [
                held.model_copy(update={"text": held.text[-2 * limits.MESSAGE_CHARS :]})
            ]

    def _hand_over(self, problem: str) -> None:
        self.problem = problem
        self.outbox.say(Step("handoff", "handoff"))
        self.requests.close("handoff")

    def _stop(self, name: str, problem: str) -> None:
        """End the turn short of the flow's step."""
        self.problem = problem
        if self.is_job and name != "spending_limit":
            self.outbox.say(Step("finish", "failed", {"cause": problem}))
            self.requests.close("failed")
        elif len(self.conversation.unread) >= limits.UNREAD_MESSAGES:
            self.conversation.unread = []
            self.outbox.say(Step("handoff", "handoff"))
        else:
            self.outbox.say(Step("reply", name))
            if name == "error":
                self.outbox.step = StepView(kind="error", name="error")

    async def _word(self) -> None:
        conversation, flow, lines = self.conversation, self.requests.flow, self.outbox.lines
        self.stepper.restart(0)
        if self.world.has_model and not self.is_job:
            tone, may_call = flow.tone or self.entry.tone, self._may_phrase and not self.stepper.exhausted
            voice = speech.Voice(
                flow, self._language, self._mood, tone, self.world.phrases, may_call, self.notes
            )
            texts = await self.stepper.together([voice.say(line) for line in lines])
        else:
            texts = [speech.render(line, flow) for line in lines]
        self.text, conversation.unsaid = "\n".join(texts), []
        if self._free_text and self._texts and not conversation.unread:
            pair = ("\n".join(self._texts)[: limits.RECENT_CHARS], self.text[: limits.RECENT_CHARS])
            conversation.recent = [*conversation.recent, pair][-limits.RECENT_TURNS :]
        if self.delivered and (deliver := self.entry.deliver):
            args: dict[str, Any] = {"id": self.scope[0], "text": self.text}
            if deliver.key_parameter:
                args[deliver.key_parameter] = digest(self.scope, conversation.turns, length=32)
            result = await self.stepper.perform(deliver.call(args))
            if result.outcome != "ok":
                self.outbox.unask()
                self.problem = f"The message was not delivered: {result.cause}"

    @property
    def _free_text(self) -> bool:
        return not self.requests.flow.extract and not self.is_job

    @property
    def _language(self) -> str:
        return self.conversation.language or self.entry.locale.replace("-", "_").partition("_")[0]

    def _local(self, message: Message) -> datetime:
        return message.at.astimezone(self.entry.zone)


def _may_pass(error: CallFailed) -> bool:
    return error.result.outcome == "failed" and not error.result.permanent

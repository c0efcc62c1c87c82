"""Dialogues played to a flow, and to the one-prompt baseline, and judged by a stand-in back end."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from statistics import median
from typing import Any

from pydantic import BaseModel

from onlyif.engine.app import App, describe
from onlyif.engine.prompts import CHECK_PHRASE, PHRASE
from onlyif.engine.replay.simulate import simulate
from onlyif.engine.respond.numbers import DIGITS, value_of
from onlyif.engine.values import accept
from onlyif.engine.words import fold
from onlyif.errors import InputError
from onlyif.flow.calls import Call, CallFailed, PromptArgs, Result, Usage, jsonable
from onlyif.flow.flows import Flow
from onlyif.model.call import Model
from onlyif.studio.baseline import Baseline
from onlyif.studio.evaluation_customer import messages_of
from onlyif.studio.evaluation_data import Data, Dialogue, Played, Said, back_end_of
from onlyif.studio.evaluation_recording import Recorded, Replayed

AT_ONCE = 4

Play = Callable[[AsyncIterator[Said], Played], Awaitable[None]]


class Outcome(BaseModel):
    id: str
    completed: bool
    effects: list[str]
    skips: list[str]
    # How it fell short of the data's `writes` and `must_say`.
    differences: list[str]
    unsaid: list[str]
    # By labelled field: whether the bot ended with the labelled value.
    fields: dict[str, bool]
    turns: int
    calls: int
    # Without those that reword a line.
    warm_calls: int
    usage: Usage
    cost_usd: float | None
    customer_cost_usd: float | None
    errors: list[str]
    transcript: list[tuple[str, str]]
    # The places in the transcript, from 0, at which the customer agreed: by their own report, or a label.
    agreed: list[int]


class Score(BaseModel):
    # Each run of a dialogue counts, except in `always_completed`.
    dialogues: int
    completed: int
    runs: int
    always_completed: int
    skipped_steps: int
    fields_right: int
    fields_labelled: int
    turns: int
    calls: int
    median_warm_calls: float
    usage: Usage
    # None when a model's price is unknown. The played customer's calls count only in the second.
    cost_usd: float | None
    customer_cost_usd: float | None
    errors: int
    outcomes: list[Outcome]


class Evaluation(BaseModel):
    flow: str
    # None in the no-model mode.
    model: str | None
    onlyif: Score
    baseline: Score | None = None
    baseline_model: str | None = None


async def evaluate(
    flow: Flow,
    data: Data,
    model: Model,
    *,
    baseline: bool = False,
    runs: int = 1,
    at_once: int | None = None,
    now: datetime | None = None,
    given: Mapping[str, Any] | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Evaluation:
    """The clock stands at a dialogue's `today`, or else at `now`.

    `given` is set with each dialogue's first message. `advance` is called as each dialogue ends.
    """
    settings, now = model.settings, now or datetime.now(UTC)
    has_model = settings.has_model or isinstance(model, Replayed)
    if flow.kind != "conversation":
        raise InputError(f"{flow.name} is a job, and `eval` plays dialogues. Name a conversation.")
    if not has_model and (baseline or any(dialogue.customer for dialogue in data.dialogues)):
        who = "The baseline" if baseline else "Playing a `customer`"
        raise InputError(f"{who} needs a model. Set ANTHROPIC_API_KEY or ONLYIF_MODEL.")
    back_end, app = back_end_of(flow, data), App(flow)
    old_way = Baseline(flow, data, model, back_end) if baseline else None
    # Dialogues share rewordings, so only one at a time do they make the same calls again.
    slots = asyncio.Semaphore(1 if isinstance(model, Recorded | Replayed) else at_once or AT_ONCE)

    def expected(dialogue: Dialogue) -> dict[str, Any]:
        untouched = back_end(dialogue.moment(flow, now), [])
        for write in dialogue.writes or []:
            try:
                untouched.write(write.name, write.arguments)
            except Exception as error:
                raise InputError(f"{dialogue.id} cannot write {write.name}: {describe(error)}") from None
        return untouched.end_state()

    async def one(dialogue: Dialogue, play: Play) -> Outcome:
        async with slots:
            end = None if dialogue.writes is None else expected(dialogue)
            transcript: list[Said] = []
            at = dialogue.moment(flow, now)
            played = Played(at, transcript, back_end(at, transcript))
            await play(messages_of(dialogue, given or {}, played, model), played)
        advance()
        return _outcome(flow, dialogue, played, end)

    async def score(play: Play) -> Score:
        return _score(await asyncio.gather(*(one(each, play) for each in data.dialogues * runs)), runs)

    return Evaluation(
        flow=flow.name,
        model=app.prompts["extract"].model_under(settings) if has_model else None,
        onlyif=await score(_Engine(flow, app, data, model, has_model).play),
        baseline=await score(old_way.play) if old_way else None,
        baseline_model=settings.model if old_way else None,
    )


@dataclass
class _Engine:
    flow: Flow
    app: App
    data: Data
    model: Model
    has_model: bool
    # Shared by the dialogues, as it is by a worker's conversations.
    phrases: dict[str, str] = field(default_factory=dict)

    async def play(self, messages: AsyncIterator[Said], played: Played) -> None:
        async def ask_model(call: Call) -> Result:
            prompt, args = self.app.prompts[call.name], PromptArgs.model_validate(call.args)
            played.calls.append(result := await self.model.call(prompt, args, read=self.data.read))
            played.phrasings += call.name in (PHRASE.name, CHECK_PHRASE.name)
            if result.outcome == "failed":
                # The engine would make do without some calls, and an outage would pass for a low score.
                raise CallFailed(call.name, result)
            return result

        settings, back_end = self.model.settings, played.back_end
        fakes = {name: getattr(back_end, name) for name in self.app.actions if hasattr(back_end, name)}
        bot = simulate(self.flow, fakes, at=played.now, model=self.has_model, otherwise=ask_model)
        phrases = self.phrases if settings.phrase_cache else None
        bot.deployment = replace(bot.deployment, spending_limit=settings.spending_limit, phrases=phrases)
        async for said in messages:
            played.transcript.append(said)
            files = [self.data.files[name][0] for name in said.attach]
            try:
                [reply] = await bot.send(bot.message(text=said.text, attachments=files, fields=said.set))
            except CallFailed as error:
                return played.errors.append(str(error))
            except Exception as error:
                return played.errors.append(f"The stand-in back end raised {describe(error)}")
            played.transcript.append(Said(speaker="assistant", text=reply.text))
            played.handed_over = bot.conversation.handed_over
            played.held |= {name: value for name, value in reply.state.items() if value is not None}
            if reply.step.kind in ("error", "rejected") or reply.step.name in (
                "unavailable",
                "spending_limit",
            ):
                return played.errors.append(reply.problem or reply.text)


def _differences(wanted: Any, found: Any, path: str = "") -> list[str]:
    if not (isinstance(wanted, dict) and isinstance(found, dict)):
        return [] if wanted == found else [f"{path[1:]} is {found!r}, not {wanted!r}"]
    keys = [key for key in wanted | found if wanted.get(key) != found.get(key)]
    return [one for key in keys for one in _differences(wanted.get(key), found.get(key), f"{path}.{key}")]


def _outcome(flow: Flow, dialogue: Dialogue, played: Played, end: dict[str, Any] | None) -> Outcome:
    back_end, fields = played.back_end, {}
    values = played.held | jsonable(back_end.fields)
    for label, wanted in dialogue.labels().items():
        if name := back_end.labels.get(label):
            # A label is written as people write; the field's type says which values are the same.
            with suppress(ValueError, KeyError):
                wanted = accept(flow, {}, name, wanted, played.now)[name]
            fields[name] = name in values and fold(values[name]) == fold(wanted)
    differences = [] if end is None else _differences(end, back_end.end_state())
    differences += ["the customer never finished"] if played.endless else []
    told = "\n".join(said.text for said in played.transcript if said.speaker == "assistant")
    unsaid = [text for text in dialogue.must_say if not _has_said(text, told)]
    if dialogue.effects is None:
        expected = end is not None or bool(back_end.effects or dialogue.must_say)
    else:
        expected = back_end.effects == dialogue.effects
    return Outcome(
        id=dialogue.id,
        completed=expected and not (differences or unsaid or back_end.skips or played.errors),
        effects=back_end.effects,
        skips=back_end.skips,
        differences=differences,
        unsaid=unsaid,
        fields=fields,
        turns=sum(said.speaker == "user" for said in played.transcript),
        calls=len(played.calls),
        warm_calls=len(played.calls) - played.phrasings,
        usage=_usage([call.usage for call in played.calls]),
        cost_usd=_cost([call.cost_usd for call in played.calls]),
        customer_cost_usd=_cost([call.cost_usd for call in played.customer_calls]),
        errors=played.errors,
        transcript=[(said.speaker, said.text) for said in played.transcript],
        agreed=[place for place, said in enumerate(played.transcript) if "affirm" in (said.acts or ())],
    )


def _has_said(text: str, told: str) -> bool:
    """An amount such as 1093.34 may have been written for the customer's locale, as 1.093,34."""
    if _bare(text) in _bare(told):
        return True
    numbers = re.findall(DIGITS, re.sub(r"[^\S\n]", " ", told))
    return value_of(text, ".") in {value_of(number, ",") for number in numbers}


def _bare(text: str) -> str:
    return text.casefold().replace(",", "")


def _usage(parts: list[Usage]) -> Usage:
    return Usage(**{name: sum(getattr(part, name) for part in parts) for name in Usage.model_fields})


def _cost(costs: list[float | None]) -> float | None:
    return None if None in costs else round(sum(filter(None, costs)), 8)


def _score(outcomes: list[Outcome], runs: int) -> Score:
    each = len(outcomes) // runs
    return Score(
        dialogues=len(outcomes),
        completed=sum(one.completed for one in outcomes),
        runs=runs,
        always_completed=sum(all(one.completed for one in outcomes[n::each]) for n in range(each)),
        skipped_steps=sum(len(one.skips) for one in outcomes),
        fields_right=sum(sum(one.fields.values()) for one in outcomes),
        fields_labelled=sum(len(one.fields) for one in outcomes),
        turns=sum(one.turns for one in outcomes),
        calls=sum(one.calls for one in outcomes),
        median_warm_calls=median(one.warm_calls for one in outcomes),
        usage=_usage([one.usage for one in outcomes]),
        cost_usd=_cost([one.cost_usd for one in outcomes]),
        customer_cost_usd=_cost([one.customer_cost_usd for one in outcomes]),
        errors=sum(len(one.errors) for one in outcomes),
        outcomes=outcomes,
    )

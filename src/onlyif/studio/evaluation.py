"""Dialogues played to a flow, and to the one-prompt baseline, and judged by a stand-in back end."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import BaseModel

from onlyif.engine.app import App, describe
from onlyif.engine.replay.simulate import simulate
from onlyif.engine.values import accept
from onlyif.engine.words import fold
from onlyif.errors import InputError
from onlyif.flow.calls import Call, PromptArgs, Result, jsonable
from onlyif.flow.flows import Flow
from onlyif.model.call import Model
from onlyif.settings import Settings
from onlyif.studio.baseline import Baseline
from onlyif.studio.evaluation_data import Data, Dialogue, Played, Said, back_end_of

AT_ONCE = 4

Play = Callable[[list[Said], Played], Awaitable[None]]


class Outcome(BaseModel):
    id: str
    completed: bool
    effects: list[str]
    skips: list[str]
    # By labelled field: whether the bot ended with the labelled value.
    fields: dict[str, bool]
    turns: int
    calls: int
    cost_usd: float | None
    errors: list[str]
    transcript: list[tuple[str, str]]


class Score(BaseModel):
    dialogues: int
    completed: int
    skipped_steps: int
    fields_right: int
    fields_labelled: int
    turns: int
    calls: int
    # None when a model's price is unknown.
    cost_usd: float | None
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
    settings: Settings,
    *,
    baseline: bool = False,
    given: Mapping[str, Any] | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Evaluation:
    """`given` is set with each dialogue's first message. `advance` is called as each dialogue ends."""
    if flow.kind != "conversation":
        raise InputError(f"{flow.name} is a job, and `eval` plays dialogues. Name a conversation.")
    if baseline and not settings.has_model:
        raise InputError("The baseline needs a model. Set ANTHROPIC_API_KEY or ONLYIF_MODEL.")
    back_end, model, slots = back_end_of(flow), Model(settings), asyncio.Semaphore(AT_ONCE)
    old_way = Baseline(flow, data, model, back_end) if baseline else None

    async def one(dialogue: Dialogue, play: Play) -> Outcome:
        messages = [
            said.model_copy(update={"set": {**(given or {}), **said.set}}) if n == 0 else said
            for n, said in enumerate(dialogue.messages)
        ]
        async with slots:
            transcript: list[Said] = []
            now = dialogue.moment(flow)
            played = Played(now, transcript, back_end(now, transcript))
            await play(messages, played)
        advance()
        return _outcome(flow, dialogue, played)

    async def score(play: Play) -> Score:
        return _score(await asyncio.gather(*(one(dialogue, play) for dialogue in data.dialogues)))

    app = App(flow)
    try:
        return Evaluation(
            flow=flow.name,
            model=app.prompts["extract"].model_under(settings) if settings.has_model else None,
            onlyif=await score(_Engine(flow, app, data, model).play),
            baseline=await score(old_way.play) if old_way else None,
            baseline_model=settings.model if old_way else None,
        )
    finally:
        await model.aclose()


@dataclass
class _Engine:
    flow: Flow
    app: App
    data: Data
    model: Model
    # Shared by the dialogues, as it is by a worker's conversations.
    phrases: dict[str, str] = field(default_factory=dict)

    async def play(self, messages: list[Said], played: Played) -> None:
        async def ask_model(call: Call) -> Result:
            prompt, args = self.app.prompts[call.name], PromptArgs.model_validate(call.args)
            played.calls.append(await self.model.call(prompt, args, read=self.data.read))
            return played.calls[-1]

        settings, back_end = self.model.settings, played.back_end
        fakes = {name: getattr(back_end, name) for name in self.app.actions if hasattr(back_end, name)}
        bot = simulate(self.flow, fakes, at=played.now, model=settings.has_model, otherwise=ask_model)
        phrases = self.phrases if settings.phrase_cache else None
        bot.deployment = replace(bot.deployment, spending_limit=settings.spending_limit, phrases=phrases)
        for said in messages:
            played.transcript.append(said)
            files = [self.data.files[name][0] for name in said.attach]
            try:
                [reply] = await bot.send(bot.message(text=said.text, attachments=files, fields=said.set))
            except Exception as error:
                return played.errors.append(f"The stand-in back end raised {describe(error)}")
            played.transcript.append(Said(speaker="assistant", text=reply.text))
            played.held |= {name: value for name, value in reply.state.items() if value is not None}
            if reply.step.kind in ("error", "rejected") or reply.step.name in (
                "unavailable",
                "spending_limit",
            ):
                return played.errors.append(reply.problem or reply.text)


def _outcome(flow: Flow, dialogue: Dialogue, played: Played) -> Outcome:
    back_end, fields = played.back_end, {}
    values = played.held | jsonable(back_end.fields)
    for label, wanted in dialogue.labels().items():
        if name := back_end.labels.get(label):
            # A label is written as people write; the field's type says which values are the same.
            with suppress(ValueError, KeyError):
                wanted = accept(flow, {}, name, wanted, played.now)[name]
            fields[name] = name in values and fold(values[name]) == fold(wanted)
    expected = bool(back_end.effects) if dialogue.effects is None else back_end.effects == dialogue.effects
    return Outcome(
        id=dialogue.id,
        completed=expected and not back_end.skips and not played.errors,
        effects=back_end.effects,
        skips=back_end.skips,
        fields=fields,
        turns=sum(said.speaker == "user" for said in played.transcript),
        calls=len(played.calls),
        cost_usd=_cost([call.cost_usd for call in played.calls]),
        errors=played.errors,
        transcript=[(said.speaker, said.text) for said in played.transcript],
    )


def _cost(costs: list[float | None]) -> float | None:
    return None if None in costs else round(sum(filter(None, costs)), 8)


def _score(outcomes: list[Outcome]) -> Score:
    return Score(
        dialogues=len(outcomes),
        completed=sum(one.completed for one in outcomes),
        skipped_steps=sum(len(one.skips) for one in outcomes),
        fields_right=sum(sum(one.fields.values()) for one in outcomes),
        fields_labelled=sum(len(one.fields) for one in outcomes),
        turns=sum(one.turns for one in outcomes),
        calls=sum(one.calls for one in outcomes),
        cost_usd=_cost([one.cost_usd for one in outcomes]),
        errors=sum(len(one.errors) for one in outcomes),
        outcomes=outcomes,
    )

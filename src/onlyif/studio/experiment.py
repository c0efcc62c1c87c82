"""Recorded calls of one prompt, made again under another template or model. No flow and no effect runs."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

from pydantic import BaseModel

from onlyif.engine.app import App
from onlyif.errors import InputError, NotFound
from onlyif.flow.calls import PromptArgs
from onlyif.flow.prompt import AnyPrompt, version_of
from onlyif.ledger import Entry, Total, ledgers, total_of
from onlyif.limits import within
from onlyif.model.call import Model
from onlyif.model.check import check_prompt
from onlyif.runtime.client import Client

CALLS = 1_000
AT_ONCE = 50
TEMPLATE_CHARS = 100_000


class Difference(BaseModel):
    # Where in the output, such as "changes.0.value". A side that has nothing there is None.
    path: str
    recorded: Any
    new: Any


class Trial(BaseModel):
    id: str
    recorded: Entry
    new: Entry
    # Between two valid outputs.
    differences: list[Difference]
    same: bool


class Experiment(BaseModel):
    prompt: str
    version: str
    model: str
    trials: list[Trial]
    recorded: Total
    new: Total
    # Calls that were not made, because the experiment had spent ONLYIF_SPENDING_LIMIT.
    skipped: int


def prompt_named(app: App, name: str) -> AnyPrompt:
    for prompt in app.prompts.values():
        if prompt.name.lower() == name.strip().lower():
            return prompt
    raise NotFound(f"There is no prompt named {name!r}. The prompts are: {', '.join(sorted(app.prompts))}.")


async def recorded_calls(
    client: Client,
    prompt: AnyPrompt,
    *,
    ids: Sequence[str] = (),
    turn: int | None = None,
    flow: str | None = None,
    version: str | None = None,
    failed: bool = False,
    limit: int = 20,
    among: int | None = None,
) -> list[tuple[str, Entry]]:
    """The prompt's newest first tries, each with its conversation's id, `among` so many conversations."""

    def chosen(call: Entry) -> bool:
        return (
            call.name == prompt.name
            and call.ended
            and not (call.repairs or call.max_tokens or (failed and call.outcome == "ok"))
            and (not version or (call.version or "").startswith(version.strip().lower()))
        )

    newest: list[tuple[str, Entry]] = []
    async for ledger in ledgers(client, ids, flow=flow, limit=among):
        calls = [call for each in ledger.turns if turn in (None, each.number) for call in each.calls]
        newest += [(ledger.id, call) for call in reversed(calls) if chosen(call)]
        newest = sorted(newest, key=lambda found: found[1].started, reverse=True)[:limit]
        # A listing is in order of last activity, so the conversations still to come hold nothing newer.
        active = [call.started for call in ledger.calls] + [t.ended for t in ledger.turns if t.ended]
        if not ids and len(newest) == limit and active and max(active) < newest[-1][1].started:
            break
    return newest


async def experiment(
    client: Client,
    prompt: AnyPrompt,
    *,
    template: str | None = None,
    model: str | None = None,
    ids: Sequence[str] = (),
    turn: int | None = None,
    flow: str | None = None,
    version: str | None = None,
    failed: bool = False,
    limit: int = 20,
    at_once: int = 5,
    progress: Callable[[int, int], object] = lambda done, of: None,
) -> Experiment:
    """`template` is a template's text. It and `model` default to those that the prompt has now.

    `ids`, `turn`, `flow`, `version` and `failed` choose among the `recorded_calls`.
    `progress` is told how many calls have ended, and of how many.
    """
    for name, number, most in (("calls", limit, CALLS), ("calls at once", at_once, AT_ONCE)):
        if not 1 <= number <= most:
            raise InputError(
                f"An experiment makes 1 to {most:,} {name}, not {number:,}. Choose a number in that range."
            )
    if template is not None:
        within("The template", len(template), TEMPLATE_CHARS, "characters", "Shorten it.")
        # As a template file is read, so that the same text has the same version.
        template = template.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    check_prompt(prompt, template)
    if not client.settings.has_model:
        raise InputError(
            "An experiment calls a model, and none is configured. Set ANTHROPIC_API_KEY or ONLYIF_MODEL."
        )

    recorded = await recorded_calls(
        client, prompt, ids=ids, turn=turn, flow=flow, version=version, failed=failed, limit=limit
    )
    if not recorded:
        raise NotFound(
            f"No recorded call of {prompt.name} matches. `costs` lists the prompts that were called."
        )

    provider, slots, spent = Model(client.settings), asyncio.Semaphore(at_once), 0.0
    model = (model or "").strip() or prompt.model_under(client.settings)
    done = 0
    progress(done, len(recorded))

    async def trial(id: str, call: Entry) -> Trial | None:
        nonlocal spent, done
        async with slots:
            if spent >= client.settings.spending_limit:
                return None
            new = Entry(
                started=datetime.now(UTC), **call.model_dump(include={"turn", "kind", "name", "key", "input"})
            )
            result = await provider.call(
                prompt,
                PromptArgs(input=call.input),
                source=template,
                model=model,
                read=partial(client.store.read, id),
            )
            spent += result.charge
        done += 1
        progress(done, len(recorded))
        new.note(result)
        new.seconds = round((datetime.now(UTC) - new.started).total_seconds(), 3)
        valid = call.outcome == new.outcome == "ok"
        found = list(differences(call.output, new.output)) if valid else []
        return Trial(id=id, recorded=call, new=new, differences=found, same=valid and not found)

    try:
        trials = list(filter(None, await asyncio.gather(*(trial(id, call) for id, call in recorded))))
    finally:
        await provider.aclose()
    return Experiment(
        prompt=prompt.name,
        version=version_of(prompt.source if template is None else template),
        model=model,
        trials=trials,
        recorded=total_of(trial.recorded for trial in trials),
        new=total_of(trial.new for trial in trials),
        skipped=len(recorded) - len(trials),
    )


def differences(recorded: Any, new: Any, path: str = "") -> Iterator[Difference]:
    if isinstance(recorded, list) and isinstance(new, list):
        recorded, new = dict(enumerate(recorded)), dict(enumerate(new))
    if isinstance(recorded, dict) and isinstance(new, dict):
        for key in recorded | new:
            yield from differences(recorded.get(key), new.get(key), f"{path}.{key}" if path else str(key))
    elif recorded != new:
        yield Difference(path=path, recorded=recorded, new=new)

"""Writing every line in other languages to a file that a team can review."""

import asyncio
import json
import re
from pathlib import Path

from onlyif.engine.app import App
from onlyif.engine.respond.lines import all_wording, mandated, shortened_questions
from onlyif.engine.respond.locale import fixed_values
from onlyif.engine.respond.rewording import Rewriter, Unfit
from onlyif.errors import InputError
from onlyif.flow import context
from onlyif.flow.calls import Call, CallFailed, PromptArgs, Result
from onlyif.flow.flows import Flow
from onlyif.flow.prompt import read_text
from onlyif.flow.wording import load_rewordings
from onlyif.model.call import Model
from onlyif.settings import NO_MODEL, Settings

AT_ONCE = 8


class _Caller:
    """Stands for the turn, as what a prompt is awaited in."""

    def __init__(self, app: App, model: Model) -> None:
        self.app, self.model, self.room = app, model, asyncio.Semaphore(AT_ONCE)
        self.failure: CallFailed | None = None

    async def perform(self, call: Call) -> Result:
        async with self.room:
            if self.failure:
                return self.failure.result
            result = await self.model.call(self.app.prompts[call.name], PromptArgs.model_validate(call.args))
        if result.outcome == "failed" and not result.permanent:
            self.failure = CallFailed(call.name, result)
        return result


def _lines(app: App) -> dict[str, Flow]:
    """Each line, with the flow among whose lines it is checked."""
    lines: dict[str, Flow] = {}
    for flow in sorted(app.flows.values(), key=lambda flow: len(flow.family)):
        if flow.kind == "conversation":
            words = {flow.title, *fixed_values(flow), *(name.replace("_", " ") for name in flow.fields)}
            lines |= dict.fromkeys(
                [*all_wording(flow), *shortened_questions(flow), *words, "yes", "no"], flow
            )
    return lines


async def write(app: App, settings: Settings, languages: list[str], path: Path) -> tuple[int, list[str]]:
    """Add what the file lacks, and keep what it has. Gives how many were added, and why others were not."""
    languages = [language.strip().lower().replace("_", "-") for language in languages]
    if wrong := [tag for tag in languages if not re.fullmatch(r"[a-z]{2,3}(-[a-z0-9]{2,4}){0,2}", tag)]:
        raise InputError(f"{wrong[0]!r} is not a language tag. Write one like pt or pt-BR.")
    if not settings.has_model:
        raise InputError(f"Nothing can be reworded. {NO_MODEL}")
    table = load_rewordings(read_text(path), path.name) if path.exists() else {}
    caller, added, left_out = _Caller(app, Model(settings)), [], []

    async def add(language: str, wording: str, flow: Flow) -> None:
        context.current.set(caller)  # type: ignore[arg-type]
        new: str | Unfit = Unfit("it is Verbatim, so add its translation yourself")
        if not any(wording in mandated(one) for one in app.flows.values()):
            rewriter = Rewriter(flow, language, "neutral", flow.tone, lambda some: asyncio.gather(*some))
            new = (await rewriter.translate([wording]))[wording]
        if isinstance(new, Unfit):
            left_out.append(f"{language}: {wording!r} was left out ({new.why}).")
        else:
            table[language][wording] = new
            added.append(wording)

    wanted = [
        add(language, wording, flow)
        for language in dict.fromkeys(languages)
        for wording, flow in _lines(app).items()
        if not table.setdefault(language, {}).get(wording)
    ]
    try:
        await asyncio.gather(*wanted)
    finally:
        await caller.model.aclose()
        if added:
            text = json.dumps(table, ensure_ascii=False, indent=2, sort_keys=True)
            path.write_text(f"{text}\n", encoding="utf-8")
    if caller.failure:
        raise caller.failure
    return len(added), sorted(left_out)

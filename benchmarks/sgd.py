"""Schema-Guided Dialogue's booking dialogues, with the data set's labels standing in for extraction.

    python -m benchmarks.sgd FILE

This measures the engine and the flow, not a model. The dialogues name no patient or insurer, so both are set.
"""

import argparse
import asyncio
import os
from collections import defaultdict
from pathlib import Path
from statistics import median
from unittest.mock import patch

from evals.appointments import BackEnd
from onlyif import OnlyifError, Settings, simulate
from onlyif.engine.prompts import EXTRACT
from onlyif.flow.calls import PromptArgs
from onlyif.model.call import Model
from onlyif.studio.evaluation_data import Dialogue, Said, load
from onlyif.testing import MessagesServer, extracted
from workflows.appointments import appointments

GIVEN = {"patient": "Ana Silva", "insurance": "Evergreen"}
BOOKED = "booked as labelled"
ACTIONS = ["is_free", "free_slots", "find_appointments", "book", "reschedule", "release"]


def reading_of(said: Said) -> dict:
    acts = said.acts or []
    fields = {name: said.slots[label] for label, name in BackEnd.labels.items() if f"inform:{label}" in acts}
    confirm = "yes" if "affirm" in acts else "no" if "negate" in acts else "none"
    asks = any(act.startswith("request:") for act in acts)
    kind = (
        "correction"
        if fields and confirm == "no"
        else "answer"
        if fields
        else "question"
        if asks
        else "other"
    )
    return extracted(kind, confirm, **fields)


async def play(dialogue: Dialogue, readings: list[dict]) -> tuple[str, str]:
    """How the dialogue ended, and the details. Adds its calls of `extract` to `readings`."""
    transcript = [Said(speaker="user", set=GIVEN)]
    clinic = BackEnd(dialogue.moment(appointments), transcript)
    fakes = {name: getattr(clinic, name) for name in ACTIONS}
    fakes |= {"extract": lambda _: reading_of(transcript[-1]), "answer": {"known": False, "text": ""}}
    bot = simulate(appointments, fakes, state=GIVEN, at=clinic.now)
    handed_over = False
    for said in dialogue.messages:
        transcript.append(said)
        reply = await bot.say(said.text)
        transcript.append(Said(speaker="assistant", text=reply.text))
        handed_over |= reply.step.kind == "handoff"

    readings += bot.called("extract")
    labels = dialogue.labels()
    wanted = f"{labels.get('appointment_date')} {labels.get('appointment_time')}"
    booked = [f"{one.starts:%Y-%m-%d %H:%M}" for one in clinic.calendar.values()]
    details = f"labelled {wanted}, booked {', '.join(booked) or 'nothing'}"
    yeses = [said.text for said in dialogue.messages if "affirm" in (said.acts or [])]
    if clinic.skips:
        return f"SKIPPED {', '.join(clinic.skips)}", details
    if booked == [wanted]:
        return BOOKED, details
    if not booked and labels.get("appointment_time", "") > "17:45":
        return "the labelled time is outside opening hours", details
    if booked and any("notify_failure" in (said.acts or []) for said in dialogue.turns):
        return "the data set's own back end refused the first time, which ours booked", details
    return "handed to a person" if handed_over else "unexplained", f"{details}, after {yeses}"


async def tokens_of(readings: list[dict]) -> str:
    """As the local Messages server bills them."""
    with MessagesServer() as server, patch.dict(os.environ, server.variables):
        model = Model(Settings.load())
        used = [(await model.call(EXTRACT, PromptArgs(**args))).usage for args in readings]
        await model.aclose()
    whole = median(one.input_tokens for one in used)
    uncached = median(one.input_tokens - one.cache_read_tokens for one in used)
    return f"{len(used)} readings: a median of {whole:g} tokens, {uncached:g} of them not from the cache"


async def main(path: Path) -> None:
    dialogues = [one for one in load(path).dialogues if one.meta.get("wants_booking")]
    endings, readings = defaultdict(list), []
    for dialogue in dialogues:
        ending, details = await play(dialogue, readings)
        endings[ending].append(f"{dialogue.id}: {details}")
    print(f"{len(endings.pop(BOOKED, []))} of {len(dialogues)} {BOOKED}")
    for ending, lines in endings.items():
        print(f"{len(lines)}: {ending}", *lines, sep="\n    ")
    print(await tokens_of(readings))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sgd", description=__doc__)
    parser.add_argument("file", type=Path)
    try:
        asyncio.run(main(parser.parse_args().file))
    except OnlyifError as error:
        parser.exit(1, f"Error: {error}\n")

"""The working copy's rules, run over recorded turns with the recorded answers."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from pydantic import BaseModel

from onlyif.analysis import require_sound
from onlyif.engine.app import App
from onlyif.engine.records import Message, migrate
from onlyif.engine.replay.decide import decide
from onlyif.engine.replay.loop import Json, TurnInput, take_turn
from onlyif.engine.turn import Deployment
from onlyif.flow.calls import Call, dump
from onlyif.ledger import Ledger, Turn, ledgers, read
from onlyif.runtime.client import Client
from onlyif.studio.replay import Recording, Unrecorded, recorded_in
from onlyif.studio.stored import faults_in


class Finding(BaseModel):
    """Something that is true of one or more conversations."""

    # Another step; a fact that is lacking; a default that stood in for one; a crash or lost state.
    kind: Literal["changed", "unjudged", "assumed", "broken"]
    flow: str
    text: str
    # By conversation: the first turn of which it is true.
    turns: dict[str, int] = {}


class Report(BaseModel):
    conversations: int = 0
    turns: int = 0
    # Conversations. One with a changed step does not also count as unjudged.
    changed: int = 0
    unjudged: int = 0
    broken: int = 0
    findings: list[Finding] = []


async def whatif(
    client: Client,
    app: App,
    *,
    ids: Sequence[str] = (),
    flow: str | None = None,
    limit: int | None = None,
    drop: Collection[str] = (),
) -> Report:
    """`drop` names the fields, as "State.field", whose stored values are meant to be lost."""
    require_sound(app.flows.values())
    report, findings = Report(), dict[tuple[str, str, str], Finding]()
    dropped = {name.strip().lower() for name in drop}
    async for ledger in ledgers(client, ids, flow=flow, limit=limit):
        if ledger.conversation.forgotten:
            ledger = await read(client, ledger.id, as_stored=True)
        found = [*await judge(app, ledger), *_broken(app, ledger, dropped)]
        for number, each in found:
            findings.setdefault((each.kind, each.flow, each.text), each).turns.setdefault(ledger.id, number)
        kinds = {each.kind for _, each in found}
        report.conversations += 1
        report.turns += sum(turn.reply is not None for turn in ledger.turns)
        report.changed += "changed" in kinds
        report.unjudged += "unjudged" in kinds and "changed" not in kinds
        report.broken += "broken" in kinds
    if flow and not report.conversations:
        app.flow(flow)
    report.findings = sorted(findings.values(), key=lambda each: (-len(each.turns), each.flow, each.text))
    return report


def _broken(app: App, ledger: Ledger, dropped: set[str]) -> Iterator[tuple[int, Finding]]:
    for field, text in faults_in(app, ledger):
        if not field or not {field.lower(), field.lower().partition(".")[2]} & dropped:
            yield ledger.conversation.turns, Finding(kind="broken", flow=ledger.flow, text=text)


async def judge(app: App, ledger: Ledger) -> list[tuple[int, Finding]]:
    """How each turn would go now, where that is not how it went.

    While the steps agree, the new rules carry their own state forward. After one differs, the customer's
    next message answers a question that was never put, so that turn starts from its recorded state: it
    goes as it would have if the release had come just before it.
    """
    found: list[tuple[int, Finding]] = []

    def note(number: int, kind: Literal["changed", "unjudged", "assumed", "broken"], text: str) -> None:
        found.append((number, Finding(kind=kind, flow=ledger.flow, text=text)))

    if ledger.missing:
        note(1, "unjudged", "some turns can no longer be read")
    if ledger.flow not in app.flows:
        note(1, "unjudged", "the flow is gone")
        return found
    recording, carried = Recording(app, app.flows[ledger.flow]), Json()
    for turn in ledger.turns:
        # A limit on spending is not a rule, and nothing is spent here.
        if turn.reply is None or turn.reply.step.name == "spending_limit":
            continue
        start = carried if carried.get("turns") == turn.before.get("turns") else turn.before
        # Recorded prompts were given the replies as they were really worded.
        start, recent = migrate.conversation(start), migrate.conversation(turn.before).get("memory", {})
        start = start | {"spent": 0, "memory": start.get("memory", {}) | {"recent": recent.get("recent", [])}}
        scene, carried = TurnInput(ledger.flow, ledger.id, ledger.origin, start), {}
        step = turn.reply.step
        name = recording.name_now(step.name) if step.kind == "ask" else step.name
        was = _outcome(step.kind, name, turn.reply.effects)
        try:
            now = await _replay(recording, scene, turn)
        except Unrecorded as error:
            if not error.effect:
                note(turn.number, "unjudged", f"needs {error.what}")
                continue
            now = f"performs {error.what}"
        if now == was:
            carried = scene.conversation
        else:
            note(turn.number, "broken" if now.startswith("error: ") else "changed", f"{was} -> {now}")
        while recording.assumed:
            note(turn.number, "assumed", recording.assumed.pop())
    return found


def _outcome(kind: str, name: str, effects: list[str]) -> str:
    return f"{kind} {name}" + (f" (performs {', '.join(effects)})" if effects else "")


def as_sent_now(message: Message, recording: Recording) -> Message:
    """The message, giving its values under the names that their fields have now."""
    given = {"fields": message.fields, "picks": message.picks}
    return message.model_copy(
        update={
            part: {recording.name_now(path): value for path, value in values.items()}
            for part, values in given.items()
        }
    )


async def _replay(recording: Recording, scene: TurnInput, turn: Turn) -> str:
    world = Deployment(recording.app, has_model=not turn.no_model)
    recording.holds(*recorded_in(turn, recording.app))

    async def record(scene: TurnInput) -> Json:
        # A message that came after an effect had started could not stop it.
        number = scene.conversation.get("turns", 0) + 1
        done = sum(call.kind == "effect" and call.turn == number for call in turn.calls)
        scene.waiting &= len(scene.started) >= done
        return dump(decide(world, scene))

    async def execute(call: Json) -> Json:
        return dump(await recording(Call.model_validate(call)))

    inbox, effects = deque(dump(as_sent_now(message, recording)) for message in turn.messages), []
    while inbox:
        reply = (await take_turn(scene, inbox, record, execute))[1]["reply"]
        effects += reply.get("effects", [])
    kind, name = reply["step"]["kind"], reply["step"]["name"]
    if kind in ("error", "rejected") and turn.reply and turn.reply.step.kind != kind:
        return f"{kind}: {reply.get('problem')}"
    return _outcome(kind, name, effects)

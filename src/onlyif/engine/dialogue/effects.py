"""A request's record of the effects that were started for it."""

from contextlib import suppress

from pydantic import ValidationError

from onlyif import limits
from onlyif.engine.app import App
from onlyif.engine.context import Turn
from onlyif.engine.dialogue import consent
from onlyif.engine.records import Conversation, Performed, Request
from onlyif.flow.actions import Effect
from onlyif.flow.calls import Call, Result, digest, size_of
from onlyif.flow.context import Confirmed


def effect_named(app: App, name: str) -> Effect[..., object] | None:
    return action if isinstance(action := app.actions.get(name), Effect) else None


def record(request: Request, call: Call, result: Result, app: App, undoes: str | None = None) -> None:
    assert call.record
    key, effect = call.record[1], effect_named(app, call.name)
    args = {name: value for name, value in call.args.items() if not (effect and name == effect.key_parameter)}
    needed = (effect and effect.undo) or size_of(args) <= limits.RECORDED_ARGUMENT_BYTES
    request.effects[key] = Performed(
        name=call.name, result=result, args=args if needed else None, undoes=undoes
    )
    request.order += [] if key in request.order else [key]


def not_done(request: Request, key: str, effect: Effect[..., object] | None) -> None:
    """The back end refused it, or an operator found that it never arrived."""
    request.effects.pop(key, None)
    request.order = [other for other in request.order if other != key]
    checks = [guard.check for guard in effect.guards] if effect else []
    consent.use_up(
        request, key, {(check.kind, check.name) for check in checks if isinstance(check, Confirmed)}
    )


def done(request: Request, key: str, effect: Effect[..., object] | None, value: object) -> bool:
    """An operator found that it went through. False if `value` cannot stand for what it returned."""
    request.effects[key].result = result = Result(value=value)
    with suppress(ValidationError):
        if effect:
            effect.load_value(result)
            return True
    return False


def keep_only(request: Request, keys: set[str]) -> None:
    """For a request that may never close. The back end still knows the keys that are dropped here."""
    request.order = [key for key in request.order if key in keys]
    request.effects = {key: request.effects[key].model_copy(update={"past": True}) for key in request.order}


def record_lost(turn: Turn, conversation: Conversation, started: list[Call]) -> None:
    """Keep effects that this turn started, although the run that started them cannot be repeated.

    Their request is closed and put in focus, for a person to finish.
    """
    for call in started:
        # Format 1 did not say whose a call was.
        call = call.model_copy(update={"record": call.record or (conversation.last_number, digest(call.key))})
        assert call.record
        number, key = call.record
        request = next((one for one in conversation.requests if one.number == number), None)
        request = request or Request(number=number, flow=turn.entry.name)
        others = [
            one for one in conversation.requests if one is not request and one.wanted and not one.closed
        ]
        conversation.request, conversation.others = request, others
        conversation.last_number = max(conversation.last_number, number)
        request.closed, request.resumable, request.question = "handoff", False, None
        request.waiting = request.due = None
        if (result := turn.stepper.answers[call.key]).outcome != "refused":
            record(request, call, result, turn.app)
            conversation.unreported += [] if request.effects[key].unknown else [call.name]

"""A request's record of the effects that were started for it."""

from contextlib import suppress

from pydantic import ValidationError

from onlyif import limits
from onlyif.engine.app import App
from onlyif.engine.dialogue import events, journal, questions
from onlyif.engine.records import Conversation, Performed, Question, Request
from onlyif.flow.actions import Effect
from onlyif.flow.calls import Call, Result, size_of
from onlyif.flow.context import Confirmed


def effect_named(app: App, name: str) -> Effect[..., object] | None:
    return action if isinstance(action := app.actions.get(name), Effect) else None


def arguments_of(call: Call, app: App) -> dict[str, object]:
    """Without its key."""
    effect = effect_named(app, call.name)
    return {name: value for name, value in call.args.items() if not (effect and name == effect.key_parameter)}


def record(
    request: Request,
    call: Call,
    result: Result,
    app: App,
    *,
    occurrence: int | None = None,
    stem: str | None = None,
    undoes: str | None = None,
) -> None:
    assert call.record
    key, effect, args = call.record[1], effect_named(app, call.name), arguments_of(call, app)
    needed = (effect and effect.undo) or size_of(args) <= limits.RECORDED_ARGUMENT_BYTES
    request.effects[key] = Performed(
        name=call.name,
        result=result,
        args=args if needed else None,
        occurrence=occurrence,
        stem=None if stem == key else stem,
        undoes=undoes,
    )
    if key not in request.order:
        request.order.append(key)


def note_refusal(request: Request, key: str, result: Result) -> None:
    """An attempt that went unanswered may have been carried out, whatever a later one is told."""
    must_be_kept = key in request.unsettled or request.refused.get(key) is False
    request.refused[key] = result.at_first_attempt and not must_be_kept


def keep_refused_key(request: Request, key: str) -> None:
    """Another effect has followed the refusal, perhaps in its place, so no later try is a new attempt."""
    if key in request.refused:
        request.refused[key] = False


def has_undo(request: Request, app: App) -> bool:
    declared = (effect_named(app, record.name) for record in request.effects.values())
    return any(effect and effect.undo for effect in declared)


def meant_to_stand(request: Request, app: App) -> list[str]:
    """The keys of those that were declared with `stands=True`."""
    declared = {key: effect_named(app, one.name) for key, one in request.effects.items() if not one.undoes}
    return [key for key, effect in declared.items() if effect and effect.stands]


def any_undone(request: Request) -> bool:
    return any(effect.undoes for effect in request.effects.values())


def not_done(
    conversation: Conversation,
    request: Request,
    key: str,
    effect: Effect[..., object] | None,
    keeps_yes: bool = False,
    judged: list[Question] | None = None,
) -> None:
    """The back end refused it, or an operator found that it never arrived.

    `judged` are the yeses that made its guards true, where that is known. Other items' yeses then stay.
    """
    request.effects.pop(key, None)
    request.order = [other for other in request.order if other != key]
    journal.unmark(request, key)
    events.give_back(conversation, request, key)
    checks = [guard.check for guard in effect.guards] if effect else []
    guards = {(str(check.kind), check.name) for check in checks if isinstance(check, Confirmed)}
    candidates = questions.yeses(request) if judged is None else judged
    if not keeps_yes:
        questions.use_up(request, key, [yes for yes in candidates if (yes.kind, yes.name) in guards])


def done(request: Request, key: str, effect: Effect[..., object] | None, value: object) -> bool:
    """An operator found that it went through. False if `value` cannot stand for what it returned."""
    result = Result(value=value)
    request.effects[key] = request.effects[key].model_copy(update={"result": result})
    with suppress(ValidationError):
        if effect:
            effect.load_value(result)
            return True
    return False


def end_message(request: Request, keep: set[str]) -> None:
    """A free-text message has had its answer. Any effect that is not kept is new when it is next reached."""
    kept = [key for key in request.order if key in keep][-limits.PAST_EFFECTS :]
    if kept != request.order:
        request.generation += 1
        request.refused = {}
    request.order = kept
    request.effects = {key: request.effects[key].model_copy(update={"past": True}) for key in kept}

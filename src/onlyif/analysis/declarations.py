"""Faults in what a flow and its effects declare, whichever path runs."""

from collections.abc import Iterable, Iterator
from functools import reduce
from types import NoneType
from typing import Any, Literal, TypeGuard, get_args, get_origin

from onlyif.analysis import hints
from onlyif.analysis.reach import Reach
from onlyif.analysis.steps import built_in_faults
from onlyif.flow.actions import Action, Effect, Lookup, Refused
from onlyif.flow.context import Confirmed
from onlyif.flow.flows import Flow


def declaration_faults(
    flow: Flow, code: Reach, effects: Iterable[Effect[..., Any]], reads: Iterable[Action[..., Any]]
) -> Iterator[str]:
    yield from built_in_faults(flow)
    yield from _may_read_faults(flow, code)
    if (search := flow.knowledge_lookup) and (hidden := code.effect_inside(search)):
        yield f"knowledge is {search.name}, whose body reaches {hidden}. A search may only read: remove one."
    writes = [one for first in effects for one in (first, first.undo) if one]
    for action in [*writes, *reads, *(entry for entry in flow.may_read if isinstance(entry, Lookup))]:
        for guard in action.guards:
            if callable(guard.check) and not _is_verdict(hint := hints.declared(guard.check)):
                yield (
                    f"The guard {guard.name} of {action.name} is declared to return "
                    f"{getattr(hint, '__name__', hint)}, but only True lets an effect run. "
                    "Make it return bool."
                )
            for path in guard.parameters:
                name, *parts = path.split(".")
                if parts and reduce(hints.of_attribute, parts, action.hints[name]) is None:
                    yield (
                        f"The guard {guard.name} of {action.name} reads {path!r}, which is no typed field "
                        "or property. Correct the name."
                    )
    for effect in writes:
        yield from _undo_type_faults(effect)
        if effect.undo and (hidden := code.effect_inside(effect.undo)):
            yield (
                f"The body of {effect.undo.name}, the undo of {effect.name}, reaches {hidden}, "
                "past its guards. Move what they share into a plain function."
            )


def remarks_on(flow: Flow) -> Iterator[str]:
    """What an author should know, although the flow is sound."""
    for offered in flow.offers if flow.anonymous else ():
        if not offered.anonymous and any(spec.trusted for spec in offered.fields.values()):
            yield (
                f"it is anonymous, but offers {offered.name}, which is not and has Trusted fields, "
                "so strangers are kept out. "
                f"Give {offered.name} `anonymous=True` if strangers may use it."
            )
    for lookup in flow.may_read:
        names = (
            [name for name in lookup.signature.parameters if name in flow.trusted]
            if isinstance(lookup, Lookup)
            else []
        )
        if names[1:] and not lookup.public:
            yield (
                f"{lookup.name} is locked until each of {', '.join(names)} has a value. "
                "If one is enough, split it into a lookup for each."
            )


def _undo_type_faults(effect: Effect[..., Any]) -> Iterator[str]:
    """Only types that share no value are faults. A type that fits some values is left to `explore`."""
    if (undo := effect.undo) is None:
        return
    offered = {name: effect.hints[name] for name in effect.signature.parameters}
    offered["result"] = effect.hints["return"]
    for name in filter(offered.__contains__, undo.signature.parameters):
        # What was refused is never undone.
        given = [cls for cls in hints.classes(offered[name]) if cls is not Refused]
        wanted = hints.classes(undo.hints[name])
        if given and not any(hints.may_serve_as(one, other) for one in given for other in wanted):
            yield (
                f"{undo.name} takes {name} as {_either(wanted)}, but {effect.name} gives it "
                f"{_either(given)}. It could never be undone: declare the same type in both."
            )


def _either(classes: list[type]) -> str:
    return " | ".join("None" if cls is NoneType else cls.__name__ for cls in classes)


def _is_verdict(hint: Any) -> bool:
    if hint in (None, bool, Confirmed, bool | Confirmed) or get_origin(hint) is TypeGuard:
        return True
    return get_origin(hint) is Literal and all(isinstance(value, bool) for value in get_args(hint))


def _may_read_faults(flow: Flow, code: Reach) -> Iterator[str]:
    trusted = flow.trusted.keys()
    for entry in flow.may_read:
        name = getattr(entry, "__name__", repr(entry))
        if not isinstance(entry, Lookup):
            yield f"may_read has {name}, which is not a lookup. List only functions declared with @lookup."
        elif hidden := code.effect_inside(entry):
            yield f"may_read has {name}, whose body reaches {hidden}. The model may only read: remove one."
        elif any(not callable(guard.check) or code.of(guard.check).reads_consent for guard in entry.guards):
            yield f"may_read has {name}, which needs a yes that the model cannot ask for. Await it in a flow."
        elif not entry.public and trusted.isdisjoint(entry.signature.parameters):
            yield (
                f"may_read has {name}, which could read any customer's records. Give it a parameter "
                f"named like a Trusted field ({', '.join(sorted(trusted)) or 'there is none yet'}) "
                "and filter by that, or use @lookup(public=True) if anyone may see its results."
            )

"""Values that a message gives by name. A caller's mistake refuses the whole message."""

from typing import Any

from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.records import Message
from onlyif.engine.values import accept
from onlyif.errors import InputError


class Rejected(InputError):
    """The caller's input cannot be taken, and the turn changes nothing."""


def take_named(requests: Requests, message: Message) -> dict[str, Any]:
    """Store the caller's trusted values, and return the others, by their fields' exact names."""
    family = (*requests.turn.entry.offers, requests.turn.entry, requests.flow)
    owners = {name.lower(): (name, flow) for flow in family for name in flow.fields}
    form = {}
    for from_caller, values in ((False, message.picks), (True, message.fields)):
        for given, value in values.items():
            head, dot, rest = given.strip().partition(".")
            if head.lower() not in owners:
                known = f" The fields are: {', '.join(owners)}." if from_caller else ""
                raise Rejected(f"There is no field {given!r}.{known}")
            name, flow = owners[head.lower()]
            spec, path = flow.fields[name], name + dot + rest
            if spec.attachment or (spec.trusted and (dot or not from_caller)):
                advice = "Attach a file." if spec.attachment else "Only the caller sets it, and whole."
                raise Rejected(f"{name} cannot be set this way. {advice}")
            try:
                if spec.trusted:
                    checked = accept(flow, {}, name, value, requests.turn.now).get(name)
                    if checked in (None, ""):
                        raise ValueError("it is empty")
                    requests.trust(name, checked)
                    continue
                offers = requests.focus.offers.get(path)
                if message.kind == "hand_back" and offers and not spec.is_chosen(path):
                    # An operator is not held to what the customer was offered.
                    del requests.focus.offers[path]
                    offers = None
                if (
                    message.kind == "hand_back"
                    and offers
                    and requests.merge().match(path, value, offers) is None
                ):
                    raise ValueError(f"it is none of the choices ({', '.join(one.label for one in offers)})")
                # A choice is matched later, by its value or its label.
                if not (spec.is_chosen(path) or offers):
                    accept(flow, requests.focus.state if dot else {}, path, value, requests.turn.now)
            except ValueError as error:
                raise Rejected(f"The value given for {path} is not valid: {error}.") from None
            form[path] = value
    return form

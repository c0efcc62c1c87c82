"""Answering a flow's calls from a recording, so that no model, lookup or effect runs."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, ValidationError

from onlyif.engine.app import App
from onlyif.engine.prompts import ANSWER, CHECK_ANSWER, CHECK_PHRASE, CHECK_YES, EXTRACT, PHRASE, PICK
from onlyif.engine.values import root
from onlyif.errors import OnlyifError
from onlyif.flow.calls import Call, Result, jsonable
from onlyif.flow.flows import Flow
from onlyif.ledger import Turn

# What the engine's own prompts were asked about. The rest of their input changes with any edit to a flow.
_ABOUT = {
    EXTRACT.name: ["message"],
    CHECK_YES.name: ["message"],
    ANSWER.name: ["message"],
    CHECK_ANSWER.name: ["message"],
    PICK.name: ["mention", "labels"],
}


class Unrecorded(OnlyifError):
    """The flow made a call that the recording cannot answer."""

    def __init__(self, what: str, effect: bool = False) -> None:
        super().__init__(f"The flow now needs {what}, which the recording does not have.")
        self.what, self.effect = what, effect


@dataclass(frozen=True)
class Recorded:
    """A call's name, the inputs that it must be given, and the value or `Result` that it gave."""

    name: str
    given: dict[str, Any]
    gave: Any


def recorded_in(turn: Turn, app: App) -> list[Recorded]:
    found = []
    for call in turn.calls:
        if call.name not in (PHRASE.name, CHECK_PHRASE.name) and call.kind != "delivery":
            # An effect's key is the engine's doing, and not the rule's.
            key = action.key_parameter if (action := app.actions.get(call.name)) else None
            given = {n: call.input[n] for n in _ABOUT.get(call.name, call.input) if n != key}
            found.append(Recorded(call.name, given, call.output if call.outcome == "ok" else call.result()))
    return found


@dataclass
class Recording:
    """`simulate(flow, otherwise=recording)`. Before each turn, give it that turn's calls with `holds`."""

    app: App
    flow: Flow
    # Fields that a result's type has gained since it was recorded, for which the default stood in.
    assumed: set[str] = field(default_factory=set)
    _unused: list[Recorded] = field(default_factory=list)
    _calls: dict[str, list[Recorded]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        specs = [spec for flow in self.flow.family.values() for spec in flow.fields.values()]
        current = {spec.name for spec in specs}
        self._names = {old: spec.name for spec in specs for old in spec.was if old not in current}

    @classmethod
    def of(cls, flow: Flow) -> "Recording":
        return cls(App(flow), flow)

    def holds(self, *calls: Recorded) -> None:
        self._unused, self._calls = list(calls), {}
        for call in calls:
            self._calls.setdefault(call.name, []).append(call)

    def name_now(self, path: str) -> str:
        """A path into the state, with its field's name as `Was` has changed it."""
        name = root(path.strip())
        return self._names[name] + path.strip().removeprefix(name) if name in self._names else path

    async def __call__(self, call: Call) -> Result:
        if call.name == PHRASE.name:
            return Result(value={"text": call.args["input"]["wording"]})
        if call.name == CHECK_YES.name and call.name not in self._calls:
            return Result(value={"yes": True})  # The recorded turn took the reading's word for it.
        if call.name == CHECK_ANSWER.name and call.name not in self._calls:
            return Result(value={"supported": True})  # The turn was recorded before answers were checked.
        if call.kind in ("claim", "delivery", "cache"):
            return Result()
        same = [recorded for recorded in self._calls.get(call.name, ()) if self._answers(recorded, call)]
        if not same:
            raise Unrecorded(
                call.name + " with other input" * (call.name in self._calls), call.kind == "effect"
            )
        # A repair or a repeat takes the next answer, and the last one stands for any further.
        recorded = next((each for each in same if any(each is u for u in self._unused)), same[-1])
        self._unused = [each for each in self._unused if each is not recorded]
        if isinstance(recorded.gave, Result):
            return recorded.gave
        self._check_type(call, recorded.gave)
        return Result(value=self._renamed(recorded.gave) if call.name == EXTRACT.name else recorded.gave)

    def _answers(self, recorded: Recorded, call: Call) -> bool:
        action = self.app.actions.get(call.name)
        given, asked = recorded.given, call.args if action else call.args["input"]
        if (
            action
            and call.kind == "lookup"
            and any(
                action.signature.parameters[name].default != asked[name]
                for name in asked.keys() - given.keys()
            )
        ):
            return False
        names = given.keys() & asked.keys()
        if all(given[name] == asked[name] for name in names):
            return True
        # The same values read differently once their type has gained or lost a field.
        with suppress(ValidationError):
            if action:
                given = jsonable(action.load_arguments(given))
            else:
                given = jsonable(self.app.prompts[call.name].input.model_validate(given, by_name=True))
        return all(given[name] == asked[name] for name in names)

    def _check_type(self, call: Call, value: Any) -> None:
        try:
            if prompt := self.app.prompts.get(call.name):
                typed = prompt.output.model_validate(value, by_name=True)
            else:
                typed = self.app.actions[call.name].load_value(Result(value=value))
        except ValidationError as error:
            where = ".".join(part for part in error.errors()[0]["loc"] if isinstance(part, str))
            raise Unrecorded(f"{where or 'another type'} in the result of {call.name}") from None
        self.assumed |= _defaulted(typed)

    def _renamed(self, found: dict[str, Any]) -> dict[str, Any]:
        changes = [change | {"field": self.name_now(change["field"])} for change in found["changes"]]
        others = {"requests": list(map(self._renamed, found["requests"]))} if "requests" in found else {}
        return found | {"changes": changes} | others


def _defaulted(value: Any) -> set[str]:
    if isinstance(value, BaseModel):
        unset = type(value).model_fields.keys() - value.model_fields_set
        return {f"{type(value).__name__}.{name}" for name in unset} | _defaulted(vars(value))
    if isinstance(value, dict | list | tuple):
        return set().union(*map(_defaulted, value.values() if isinstance(value, dict) else value))
    return set()

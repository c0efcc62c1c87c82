"""Merging values into a request: who may write what, and what a change clears."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic_core import PydanticUndefined

from onlyif.engine.kinds import kind_of
from onlyif.engine.records import Form, Offer, Request
from onlyif.engine.values import (
    DESCRIBED,
    accept,
    from_text,
    renamed,
    root,
    schema_at,
    value_at,
    with_room,
    with_value,
    writable,
)
from onlyif.engine.words import plain
from onlyif.flow.calls import jsonable
from onlyif.flow.flows import Flow
from onlyif.flow.state import Attachment
from onlyif.flow.wording import Words

MENTION_CHARS = 2_000


def field_name(path: str) -> Words:
    return Words(root(path).replace("_", " "))


def trusted_values(flow: Flow, kept: dict[str, Any]) -> dict[str, Any]:
    """Those of the conversation's kept values that are trusted fields of this flow."""
    return {name: kept[name] for name, spec in flow.fields.items() if spec.trusted and name in kept}


@dataclass
class Merge:
    """The changes that one message makes to one request."""

    flow: Flow
    request: Request
    now: datetime
    changed: set[str] = field(default_factory=set)
    # Those of the changed paths that had a value before.
    replaced: set[str] = field(default_factory=set)
    # Why values were not taken: a wording key and its values.
    problems: list[tuple[str, dict[str, str]]] = field(default_factory=list)

    def give(self, changes: dict[str, Any], files: list[Attachment]) -> None:
        """Take what a customer gave. The caller has already left out what they may not write."""
        given = {root(path) for path, value in changes.items() if value is not None}
        # A time depends on its day, and another change can withdraw what was offered.
        forms, has_day = {path: schema_at(self.flow, path).get("format") for path in changes}, True
        # What rests on another field comes after it, or its description would be withdrawn with the offers.
        paths = sorted(changes, key=lambda path: bool(self.flow.fields[root(path)].rests_on))
        for path in sorted(paths, key=lambda path: (self._is_chosen(path), forms[path] == "time")):
            try:
                self._give(path, changes[path] if has_day or forms[path] != "time" else None, given)
            except ValueError as error:
                has_day &= forms[path] != "date"
                # They meant to replace the old value, so nothing may go ahead on it.
                self.clear(path)
                self.problems.append(("invalid", {"field": field_name(path), "reason": str(error)}))
        filled: set[str] = set()
        for file in files:
            self._attach(file, filled, given)

    def put(self, path: str, value: Any, given: set[str] | frozenset[str] = frozenset()) -> None:
        self._replace(path, self._accepting(path, value), given)

    def _accepting(self, path: str, value: Any) -> dict[str, Any]:
        """Only a row that the flow asks about is added, so a model cannot invent one."""
        state, question = self.request.state, self.request.question
        row = path.rpartition(".")[0]
        for asked in [
            *self.request.offers,
            *([question.name] if question and question.kind == "ask" else []),
        ]:
            if row and asked.rpartition(".")[0] == row:
                state = with_room(self.flow, state, asked)
        return accept(self.flow, state, path, value, self.now)

    def clear(self, path: str) -> None:
        if value_at(self.request.state, path) is not None:
            self._replace(path, with_value(self.request.state, path, None), frozenset())

    def take_given(self) -> None:
        """The values that the request came with."""
        given = self.request.given
        self.request.given = {}
        self.give(writable(self.flow, renamed(self.flow, given)), [])

    def take_trusted(self, kept: dict[str, Any]) -> None:
        self.request.state = trusted_values(self.flow, kept) | self.request.state

    def take_kept(self, kept: dict[str, Any]) -> None:
        """Its own patient, say, stays its own, and nothing that rests on another's is taken over."""
        fields, request = self.flow.fields, self.request
        own = {
            n for n, spec in fields.items() if spec.kept and request.state.get(n) not in (None, kept.get(n))
        }
        for name, spec in fields.items():
            if not spec.kept or (not spec.trusted and name in request.state):
                continue
            differs = any(other in own and not fields[other].trusted for other in spec.rests_on)
            if differs or name not in kept:
                self.clear(name)
            elif kept[name] != request.state.get(name):
                self.put(name, kept[name], set(kept))

    def start_over(self, kept: dict[str, Any]) -> None:
        self.request.state = {name: value for name, value in kept.items() if name in self.flow.fields}
        self.request.given = {}
        self.withdraw_offers()

    def forget_customer(self, kept: dict[str, Any]) -> None:
        """Clear what was kept or remembered for the last customer. `kept` is what the caller gave."""
        for name, spec in self.flow.fields.items():
            if (spec.kept or spec.trusted) and name not in kept:
                self.clear(name)
        self.accept_correction()
        self.withdraw_offers()

    def fit_to_release(self, distrusted: set[str]) -> None:
        """Fields get their new names, and lose what a customer may have given before they were trusted."""
        request = self.request
        for form in filter(None, [request, request.before_correction]):
            form.state = renamed(self.flow, form.state)
            form.offers = renamed(self.flow, form.offers)
            form.mentions = renamed(self.flow, form.mentions)
        for name in distrusted & set(self.flow.fields):
            self.clear(name)
            if request.before_correction:
                request.before_correction.state.pop(name, None)

    def offer(self, path: str, offers: list[Offer]) -> None:
        self.request.offers.pop(path, None)
        if offers:
            self.request.offers[path] = offers

    def withdraw_offers(self) -> None:
        self.request.offers = {}

    def drop_mention(self, path: str) -> None:
        self.request.mentions.pop(path, None)

    def drop_unfinished(self) -> None:
        """As the request ends."""
        self.request.mentions = {}
        self.request.before_correction = None

    def drop_secrets(self) -> list[Any]:
        """Take out the values of `Forgotten` fields that are not `Kept`. What rests on them stays."""
        request = self.request
        names = {name for name, spec in self.flow.fields.items() if spec.forgotten and not spec.kept}
        dropped = [request.state[name] for name in sorted(names) if name in request.state]
        request.state = {name: value for name, value in request.state.items() if name not in names}
        request.given = {path: value for path, value in request.given.items() if root(path) not in names}
        return dropped

    def snapshot(self) -> Form:
        return Form.model_validate(self.request.model_dump(include=set(Form.model_fields)))

    def await_acceptance(self, before: Form) -> None:
        """A correction has come after an effect, and may be too late."""
        self.request.before_correction = self.request.before_correction or before

    def accept_correction(self) -> None:
        self.request.before_correction = None

    def take_back_correction(self) -> None:
        request, before = self.request, self.request.before_correction
        assert before
        request.state = before.state
        request.offers = before.offers
        request.mentions = before.mentions
        request.before_correction = None

    def match(self, path: str, value: Any, offers: list[Offer]) -> Any:
        """The offered value that `value` is, or is the label of; for a list, of each item. Else None."""
        if schema_at(self.flow, path).get("type") != "array":
            return self._offered(path, value, offers, many=False)
        items = self._typed(path, value)
        picked = [self._offered(path, item, offers, many=True) for item in items or []]
        return picked if picked and None not in picked else None

    def _offered(self, path: str, value: Any, offers: list[Offer], many: bool) -> Any:
        typed = self._typed(path, [value] if many else value)
        for same in (
            lambda o: typed is not None and typed == self._typed(path, [o.value] if many else o.value),
            lambda o: plain(value) != "" and plain(value) in (plain(o.label), plain(o.value)),
        ):
            if len(found := [offer.value for offer in offers if same(offer)]) == 1:
                return found[0]
        return None

    def _typed(self, path: str, value: Any) -> Any:
        try:
            return value_at(self._accepting(path, value), path)
        except ValueError:
            return None

    def _is_chosen(self, path: str) -> bool:
        if path in self.request.offers and kind_of(self.flow).has_customer:
            return True
        return self.flow.fields[root(path)].is_chosen(path)

    def _give(self, path: str, value: Any, given: set[str]) -> None:
        if isinstance(value, ValueError):
            raise value
        if value is None:
            self.clear(path)
        elif isinstance(value, dict) and DESCRIBED in value:
            self.clear(path)
            self._mention(path, value[DESCRIBED])
        elif not self._is_chosen(path):
            mentions: dict[str, Any] = {}
            if self.flow.fields[root(path)].chosen:
                whole = from_text(value, schema_at(self.flow, path), self.flow, self.request.state, self.now)
                value = self._unchosen(path, whole, mentions)
            self.put(path, value, given)
            for part, said in mentions.items():
                self._mention(part, said)
        elif (picked := self.match(path, value, self.request.offers.get(path, []))) is not None:
            self.put(path, picked, given)
        else:
            self.clear(path)
            self._mention(path, value)

    def _unchosen(self, path: str, value: Any, mentions: dict[str, Any]) -> Any:
        """A list or model without its chosen parts. Those become mentions, to be matched when offered."""
        if self.flow.fields[root(path)].is_chosen(path):
            mentions |= {} if value is None else {path: value}
            return None
        # What is given again unchanged has been matched already.
        if value == value_at(self.request.state, path):
            return value
        if isinstance(value, list):
            return [self._unchosen(f"{path}.{n}", item, mentions) for n, item in enumerate(value)]
        if isinstance(value, dict):
            parts = {name: self._unchosen(f"{path}.{name}", part, mentions) for name, part in value.items()}
            return {name: part for name, part in parts.items() if part is not None}
        return value

    def _mention(self, path: str, value: Any) -> None:
        items = value if isinstance(value, list) else [value]
        said = [item if isinstance(item, str) else json.dumps(jsonable(item)) for item in items]
        self.request.mentions[path] = " and ".join(said)[:MENTION_CHARS]
        self.changed.add(path)

    def _attach(self, file: Attachment, filled: set[str], given: set[str]) -> None:
        asked = self.request.question.name if self.request.question else None
        names = [spec.name for spec in self.flow.fields.values() if spec.attachment and not spec.trusted]
        reason = "I take one file here" if filled else "I don't need a file here"
        for name in sorted(names, key=lambda name: (name != asked, name in self.request.state)):
            many = self.flow.fields[name].schema.get("type") == "array"
            if name in filled and not many:
                continue
            try:
                self.put(name, [*self.request.state.get(name, []), file] if many else file, given | filled)
            except ValueError as error:
                reason = str(error)
            else:
                filled.add(name)
                return
        self.problems.append(("wrong_file", {"file": file.name, "reason": reason}))

    def _replace(self, path: str, state: dict[str, Any], given: set[str] | frozenset[str]) -> None:
        request, name = self.request, root(path)
        old = value_at(request.state, path)
        if old == value_at(state, path):
            return
        request.state = state
        request.mentions.pop(path, None)
        self.changed.add(path)
        # Choices offered for the items of a list do not outlive that list.
        self._withdraw(lambda offered: offered.startswith(f"{path}."))
        if old not in (None, []):
            self.replaced.add(path)
        for other in self.flow.fields.values():
            if name not in other.rests_on:
                continue
            # A first value clears nothing, so that answers may come ahead of their question.
            is_change = old is not None or self._leaves_default(path)
            if is_change:
                self._withdraw(lambda offered, resting=other.name: root(offered) == resting)
            if (is_change or other.name in request.offers) and other.name not in given:
                self.clear(other.name)

    def _leaves_default(self, path: str) -> bool:
        """Whether the flow has been using a default here, and the value is now another."""
        default = self.flow.state.model_fields[root(path)].default
        if default is PydanticUndefined:
            return False
        used = value_at({root(path): jsonable(default)}, path)
        return used not in (None, "", [], {}, value_at(self.request.state, path))

    def _withdraw(self, stale: Any) -> None:
        request = self.request
        request.offers = {path: offers for path, offers in request.offers.items() if not stale(path)}
        request.mentions = {path: said for path, said in request.mentions.items() if not stale(path)}

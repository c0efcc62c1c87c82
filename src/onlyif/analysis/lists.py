"""What is known of a list's items, because an earlier loop or comprehension tested or made them all."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import get_origin

from onlyif.analysis import hints
from onlyif.analysis.calls import Calls
from onlyif.analysis.expressions import spreads
from onlyif.analysis.logic import ALWAYS, Formula
from onlyif.analysis.reach import Reach, among
from onlyif.analysis.values import FEW, Term, Value, hint_of, local_of, only, unknown
from onlyif.flow.flows import Flow

# Gives a new item of a list, and what holds for it.
Maker = Callable[[], tuple[Value, Formula]]


@dataclass(frozen=True)
class Items:
    """What a loop goes over."""

    value: Value
    # The items in order, if they are known.
    listed: list[Value] | None = None
    # For `enumerate`, which pairs each item with a number, and for `zip`.
    numbered: bool = False
    zipped: tuple["Items", ...] = ()


class Lists(Calls):
    def __init__(self, flow: Flow, code: Reach) -> None:
        super().__init__(flow, code)
        # These two are keyed by `contents`. Each test says what holds for a given item.
        self._tested: dict[Term, tuple[Callable[[Value], Formula], ...]] = {}
        self._makers: dict[Term, Maker] = {}
        # What `orders[0]` and the like stand for, so that each is the same item every time.
        self._picked: dict[Term, tuple[Value, Formula]] = {}

    def items_of(self, node: ast.expr) -> Items:
        match node:
            case ast.Call(args=[_, *_]) if self.static(node.func) is zip and not spreads(node):
                zipped = tuple(map(self.items_of, node.args))
                rest = [self.value(word.value) for word in node.keywords]
                return Items(unknown(*(items.value for items in zipped), *rest), zipped=zipped)
            case ast.Call(args=[first, *others]) if not spreads(node) and among(
                wrapper := self.static(node.func), (enumerate, sorted, reversed, list, tuple)
            ):
                inner = self.items_of(first)
                for other in [*others, *(word.value for word in node.keywords)]:
                    self.value(other)
                if wrapper is not enumerate:
                    return replace(inner, listed=None)
                return Items(unknown(inner.value)) if inner.numbered else replace(inner, numbered=True)
            case ast.Call(func=ast.Attribute(value=name, attr="items")) if isinstance(
                self.static(name), dict
            ):
                return Items(self.value(node), self._listed(list(self.static(name).items())))
        value = self.value(node)
        [term, *more] = value or [Term()]
        is_short = term.kind == "tuple" and not more and len(term.value) <= FEW
        return Items(value, term.value if is_short else self._listed(only(value)))

    def _listed(self, found: object) -> list[Value] | None:
        """The items of a short global list, tuple or table. One that is empty now is there to be filled."""
        if not isinstance(found, list | tuple | Mapping) or not 0 < len(found) <= FEW:
            return None
        rows = [(item, self._listed(item) if type(item) is tuple else None) for item in found]
        return [self.together(parts) if parts else self.literal(item) for item, parts in rows]

    def numbered(self, items: Items, item: Value) -> Value:
        return self.together([unknown(hint=int), item]) if items.numbered else item

    def bind_item(self, target: ast.expr, items: Items, item: Value) -> None:
        self.assign(target, self.numbered(items, item))

    def contents(self, value: Value) -> Value:
        """A value that stays the same for as long as the list does."""
        return self.derive("contents", value)

    def knows_of(self, contents: Value) -> bool:
        return any(term in self._tested or term in self._makers for term in contents)

    def learn(self, contents: Value, paths: Formula, holds: Callable[[Value], Formula]) -> None:
        """On these paths, this holds for every item."""

        def on(where: Formula) -> Callable[[Value], Formula]:
            return lambda item: self.logic.any(self.logic.no(where), holds(item))

        for term, when in contents.items():
            self._tested[term] = (*self._tested.get(term, ()), on(self.logic.all(paths, when)))

    def made_of(self, value: Value, maker: Maker) -> None:
        self._makers |= dict.fromkeys(self.contents(value), maker)

    def take(self, items: Items) -> Value:
        """Any one item. What is known of them all is assumed of it."""
        if items.zipped:
            return self.together([self.numbered(one, self.take(one)) for one in items.zipped])
        return self._assume(*self._any_item(items.value))

    def some_of(self, source: Value, result: Value) -> Value:
        """The result is a list of items of the source."""
        if self.knows_of(self.contents(source)):
            start = self.copy()
            self.made_of(result, lambda: start._any_item(source))
        return result

    def one_of(self, source: Value, result: Value) -> Value:
        """The result is an item of the source, if that is a list. Of a dict, only the keys are known."""
        is_list = get_origin(hint_of(source)) is list or getattr(local_of(source), "empty", None)
        if not (is_list and self.knows_of(self.contents(source))):
            return result
        for term in result.keys() - self._picked.keys():
            self._picked[term] = self._any_item(source, {term: ALWAYS})
        return self.mix((self._assume(*self._picked[term], when), when) for term, when in result.items())

    def _any_item(self, value: Value, item: Value | None = None) -> tuple[Value, Formula]:
        logic, holds = self.logic, ALWAYS
        item = item or unknown(value, hint=hints.of_item(hint_of(value)))
        for term, when in self.contents(value).items():
            known = ALWAYS
            if term in self._makers:
                element, known = self._makers[term]()
                item = self.mix([(element, logic.all(when, known)), (item, logic.no(logic.all(when, known)))])
            known = logic.all(known, *(test(item) for test in self._tested.get(term, ())))
            holds = logic.without(holds, logic.without(logic.all(self.reach, when), known))
        return item, holds

    def _assume(self, item: Value, holds: Formula, where: Formula = ALWAYS) -> Value:
        failing = self.logic.without(self.logic.all(self.reach, where), holds)
        self.assumed = self.logic.without(self.assumed, failing)
        return item

"""An application: its flows, and every prompt, lookup and effect that they can reach."""

import importlib
import pkgutil
import sys
import traceback
from functools import cache
from pathlib import Path
from typing import Any, Self

from onlyif.engine.prompts import ALL
from onlyif.engine.searching import SEARCH, search_lookup
from onlyif.errors import DefinitionError, NotFound
from onlyif.extras import extra_for, how_to_install
from onlyif.flow.actions import Action, Effect
from onlyif.flow.extension import Extension
from onlyif.flow.flows import Flow
from onlyif.flow.prompt import AnyPrompt, Prompt, with_own_templates
from onlyif.flow.search import reachable
from onlyif.flow.tracing import instrument

_ENGINE_ACTIVITIES = (
    "decide",
    "archive",
    "claim",
    "rewordings",
    "send_to_channel",
    "look_in_inbox",
    "receive_from_channel",
    SEARCH,
)
Part = Flow | AnyPrompt | Action[..., Any] | Extension


class App:
    """`App(returns, appointments)`. Add a prompt that only a hand-written workflow awaits in the same way."""

    def __init__(self, *parts: Part) -> None:
        self.flows: dict[str, Flow] = {}
        self.prompts: dict[str, AnyPrompt] = {}
        self.actions: dict[str, Action[..., Any]] = {}
        self.extensions: dict[str, Extension] = {}
        for part in _parts([*parts, *ALL]):
            if isinstance(part, Flow):
                self._claim_name(part, self.flows)
                self.flows[part.name] = part
                instrument(part.fn)
            elif isinstance(part, Prompt):
                self._claim_name(part, self.prompts, self.actions)
                self.prompts[part.name] = part
            elif isinstance(part, Extension):
                self._claim_name(part, self.extensions)
                self.extensions[part.name] = part
            elif isinstance(part, Action):
                self._claim_name(part, self.prompts, self.actions)
                self.actions[part.name] = part
        if any(flow.knowledge_file for flow in self.flows.values()):
            self.actions[SEARCH] = search_lookup(self.flows)
        self.prompts = with_own_templates(self.prompts, [flow.fn for flow in self.flows.values()])

    @staticmethod
    def _claim_name(part: Part, *taken: dict[str, Any]) -> None:
        if part.name in _ENGINE_ACTIVITIES or any(part.name in names for names in taken):
            raise DefinitionError(
                f"Two things are named {part.name!r}, and Temporal knows them by name. Rename one."
            )

    def flow(self, name: str) -> Flow:
        for flow in self.flows.values():
            if flow.name == name.strip().lower():
                return flow
        raise NotFound(f"There is no flow named {name!r}. The flows are: {', '.join(sorted(self.flows))}.")

    @classmethod
    def load(cls, folder: Path | str = ".") -> Self:
        """The flows and prompts that the modules of the folder's `workflows` package define or import."""
        root = Path(folder).resolve()
        if not (root / "workflows").is_dir():
            raise NotFound(
                f"{root} has no workflows folder. Run this in your application's folder, "
                "or make one with `onlyif init FOLDER`."
            )
        if str(root) not in sys.path:
            sys.path.insert(0, str(root))
        parts = []
        for found in pkgutil.iter_modules([str(root / "workflows")], "workflows."):
            try:
                module = importlib.import_module(found.name)
            except Exception as error:
                problem = f"{found.name} cannot be loaded: {describe(error)}"
                if extra := extra_for(error):
                    problem += f". The extra `{extra}` has it. {how_to_install(extra)}."
                raise DefinitionError(problem) from error
            parts += [
                value for value in vars(module).values() if isinstance(value, Flow | Prompt | Extension)
            ]
        return cls(*parts)


@cache
def effects_of(flow: Flow) -> frozenset[str]:
    """The names of the effects that this flow's own code can reach."""
    return frozenset(part.name for part in _parts([flow.fn]) if isinstance(part, Effect))


def describe(error: BaseException) -> str:
    """An exception in an author's code, with the last place in that code that it passed."""
    library = str(Path(__file__).parent.parent)
    places = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_code.co_filename.startswith((library, sys.prefix, sys.base_prefix, "<"))
    ]
    kind = "" if isinstance(error, DefinitionError) else f"{type(error).__name__}: "
    return f"{kind}{error}{places[-1] if places else ''}"


def _parts(roots: list[Any]) -> list[Part]:
    """The roots, and every part that their code or their declarations name."""
    found: dict[int, Part] = {}
    for root in roots:
        for part in reachable(root):
            if isinstance(part, Flow | Prompt | Action | Extension) and id(part) not in found:
                found[id(part)] = part
                if isinstance(part, Flow):
                    roots += [part.deliver, part.on_handoff, part.knowledge_lookup]
                    roots += [*part.offers, *part.may_read]
                elif isinstance(part, Effect | Extension):
                    roots.append(part.undo if isinstance(part, Effect) else part.flow)
    return list(found.values())

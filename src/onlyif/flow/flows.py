"""Declaring a flow: an async function from state to the next step."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import time, timedelta
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal, get_type_hints
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from babel import Locale, UnknownLocaleError

from onlyif import limits
from onlyif.errors import DefinitionError
from onlyif.flow.actions import Delivery, Lookup
from onlyif.flow.pages import Pages, read_file, read_folder
from onlyif.flow.prompt import folders_of, locate, read_text
from onlyif.flow.state import FieldSpec, State, fields_of, with_report
from onlyif.flow.steps import Step, instruct
from onlyif.flow.wording import REWORDINGS, Rewordings, load_rewordings, sentences

FlowFunction = Callable[[Any], Awaitable[Step]]

CONFIRM_WITHIN = timedelta(days=7)
DAYTIME = time(8), time(21)


@dataclass(frozen=True, eq=False)
class Flow:
    fn: FlowFunction
    kind: Literal["conversation", "job"]
    wording: Mapping[str, str]
    # None stands for UTC, and for not knowing when it is night.
    timezone: str | None
    spending_limit: float | None
    extract: bool = False
    locale: str = "en_US"
    tone: str = ""
    # At most one of these: the path of a page or a folder, or the team's own search.
    knowledge_file: str | None = None
    knowledge_lookup: Lookup[..., Any] | None = None
    offers: tuple["Flow", ...] = ()
    trigger: re.Pattern[str] | None = None
    tries: int = 4
    remind_after: tuple[timedelta, ...] = ()
    deliver: Delivery | None = None
    on_handoff: Delivery | None = None
    own_title: str | None = None
    may_read: tuple[Lookup[..., Any], ...] = ()
    goes_after: tuple["Flow", ...] = ()
    events: Mapping[str, Any] = field(default_factory=dict)
    confirm_within: timedelta = CONFIRM_WITHIN
    approve_within: timedelta | None = None
    daytime: tuple[time, time] | None = None
    anonymous: bool = False
    # The trusted fields that say who the customer is. None stands for all of them.
    identity: tuple[str, ...] | None = None
    declared_state: type[State] = field(init=False)
    zone: ZoneInfo = field(init=False)

    def __post_init__(self) -> None:
        hints = get_type_hints(self.fn)
        types = [hints.get(name) for name in inspect.signature(self.fn).parameters]
        state = types[0] if len(types) == 1 else None
        if not (
            inspect.iscoroutinefunction(self.fn) and isinstance(state, type) and issubclass(state, State)
        ):
            raise DefinitionError(
                f"The flow {self.name} must be `async def {self.name}(state: YourState) -> Step`."
            )
        object.__setattr__(self, "declared_state", state)
        try:
            object.__setattr__(self, "zone", ZoneInfo(self.timezone or "UTC"))
        except (ZoneInfoNotFoundError, ValueError):
            raise DefinitionError(
                f"The flow {self.name} has the unknown zone {self.timezone!r}. Use one like 'Europe/Lisbon'."
            ) from None
        try:
            Locale.parse(self.locale.replace("-", "_"))
        except (UnknownLocaleError, ValueError):
            raise DefinitionError(
                f"The flow {self.name} has the unknown locale {self.locale!r}. Use one like 'en_GB'."
            ) from None
        if self.on_handoff and not (isinstance(self.on_handoff, Delivery) and self.on_handoff.takes_handoff):
            raise DefinitionError(f"on_handoff of {self.name} must be a @delivery of `handoff: Handoff`.")
        if self.deliver and (not isinstance(self.deliver, Delivery) or self.deliver.takes_handoff):
            raise DefinitionError(f"deliver of {self.name} must be a @delivery of `id: str, text: str`.")
        # Kept and trusted values pass between these flows by name.
        first: dict[str, FieldSpec] = {}
        for flow in self.family.values():
            if (flow.kind, flow.zone) != (self.kind, self.zone):
                raise DefinitionError(
                    f"{self.name} offers {flow.name}: make it a conversation in the same timezone."
                )
            for name, spec in fields_of(flow.declared_state).items():
                if first.setdefault(name, spec).trusted != spec.trusted:
                    raise DefinitionError(
                        f"{name} is trusted in only some flows of {self.name}. Mark it in all."
                    )
                if first[name].forgotten != spec.forgotten:
                    raise DefinitionError(
                        f"{name} is Forgotten in only some flows of {self.name}. Mark it in all."
                    )
        for name in self.identity or ():
            if name not in self.trusted:
                raise DefinitionError(
                    f"identity of {self.name} names {name!r}, which is not a Trusted field."
                )

    @property
    def name(self) -> str:
        return self.fn.__name__.lower()

    @property
    def about(self) -> str:
        """The docstring's first paragraph, which tells the model what the flow is for."""
        return " ".join((inspect.getdoc(self.fn) or "").partition("\n\n")[0].split())

    @property
    def title(self) -> str:
        """What a customer is told that a request of this flow is."""
        sentence = re.split(r"[:;](?: |$)|\. ?$", sentences(self.about)[0])[0]
        return self.own_title or sentence[:1].lower() + sentence[1:] or self.name.replace("_", " ")

    @cached_property
    def gives_instructions(self) -> bool:
        """Not known when the flow is declared, since its sub-flows may be defined below it."""
        from onlyif.flow.search import reachable

        return any(part is instruct for part in reachable(self.fn))

    @cached_property
    def state(self) -> type[State]:
        return with_report(self.declared_state) if self.gives_instructions else self.declared_state

    @property
    def fields(self) -> dict[str, FieldSpec]:
        return fields_of(self.state)

    @cached_property
    def forgets(self) -> bool:
        return any(spec.forgotten for spec in self.fields.values())

    @cached_property
    def family(self) -> dict[str, "Flow"]:
        """The flows that can serve a request in this flow's conversations, itself first."""
        return {flow.name: flow for flow in (self, *self.offers)}

    @cached_property
    def trusted(self) -> dict[str, "Flow"]:
        """The trusted fields of its family, each with a flow that has it."""
        flows = self.family.values()
        return {
            name: flow
            for flow in flows
            for name, spec in fields_of(flow.declared_state).items()
            if spec.trusted
        }

    @property
    def language(self) -> str:
        return self.locale.replace("-", "_").partition("_")[0]

    @property
    def knowledge(self) -> dict[str, str]:
        """By name: the one page, or each page of the folder."""
        return self.pages.texts

    @cached_property
    def pages(self) -> Pages:
        if not self.knowledge_file:
            return Pages()
        near = Path(inspect.getfile(self.fn))
        folders = (parent / self.knowledge_file for parent in near.resolve().parents)
        if folder := next(filter(Path.is_dir, folders), None):
            pages = read_folder(folder)
        else:
            pages = read_file(locate(self.knowledge_file, near, f"The flow {self.name}"))
        if not pages.texts:
            advice = " ".join(pages.left_out[:3]) or "Add a .md or .txt file."
            raise DefinitionError(
                f"{self.knowledge_file}, the knowledge of {self.name}, has no page that can be read. {advice}"
            )
        limits.within(
            self.knowledge_file,
            sum(map(len, pages.texts.values())),
            limits.KNOWLEDGE_FOLDER_CHARS,
            "characters",
            "Give `knowledge` a lookup that searches it.",
        )
        return pages

    @cached_property
    def rewordings(self) -> Rewordings:
        """Those that the team has reviewed, from the file in the application's folder."""
        path = next(filter(Path.is_file, (folder / REWORDINGS for folder in folders_of(self.fn))), None)
        return load_rewordings(read_text(path), path.name) if path else {}

    def reviewed(self, wording: str, language: str) -> str | None:
        """For "pt-BR", its own or else that in "pt". For "pt", its own or else that of its only region.

        Scripts never mix.
        """
        parts = language.lower().split("-")
        tags = ["-".join(parts[:n]) for n in range(len(parts), 0, -1) if all(len(p) != 4 for p in parts[n:])]
        regional = [tag for tag in self.rewordings if tag.rpartition("-")[0] == tags[0] and "-" in tag[-4:]]
        # In Chinese, a region implies a script.
        if len(regional) == 1 and parts != ["zh"]:
            tags += regional
        return next(filter(None, (self.rewordings.get(tag, {}).get(wording) for tag in tags)), None)


def _own_search(given: object) -> Lookup[..., Any]:
    if not isinstance(given, Lookup):
        name = getattr(given, "__name__", repr(given))
        raise DefinitionError(f"knowledge={name} is neither a path nor a function declared with @lookup.")
    names = list(given.signature.parameters)
    if [given.hints[name] for name in names] not in ([str], [str, list[str]]) or names[1:] not in (
        [],
        ["terms"],
    ):
        raise DefinitionError(
            f"As knowledge, {given.name} must take `question: str`, and may take `terms: list[str]`. "
            "For a lookup with other parameters, use `may_read`."
        )
    if given.guards:
        raise DefinitionError(
            f"{given.name} has only_if, but knowledge is open to anyone who asks. Use `may_read` for it."
        )
    return given


def conversation(
    *,
    wording: Mapping[str, str] | None = None,
    timezone: str | None = None,
    locale: str = "en_US",
    tone: str = "",
    knowledge: str | PathLike[str] | Lookup[..., Any] | None = None,
    offers: Iterable[Flow] = (),
    trigger: str | None = None,
    extract: bool = True,
    tries: int = 4,
    remind_after: timedelta | Iterable[timedelta] = (),
    deliver: Delivery | None = None,
    on_handoff: Delivery | None = None,
    spending_limit: float | None = None,
    title: str | None = None,
    may_read: Iterable[Lookup[..., Any]] = (),
    goes_after: Iterable[Flow] = (),
    events: Mapping[str, Any] | None = None,
    confirm_within: timedelta = CONFIRM_WITHIN,
    approve_within: timedelta | None = None,
    daytime: tuple[time, time] | None = DAYTIME,
    anonymous: bool = False,
    identity: Iterable[str] | None = None,
) -> Callable[[FlowFunction], Flow]:
    """Declare a flow that talks with a person. docs/reference.md describes each option."""
    return lambda fn: Flow(
        fn,
        "conversation",
        wording or {},
        timezone,
        spending_limit,
        extract=extract,
        locale=locale,
        tone=tone,
        knowledge_file=fspath(knowledge) if isinstance(knowledge, str | PathLike) else None,
        knowledge_lookup=None if isinstance(knowledge, str | PathLike | None) else _own_search(knowledge),
        offers=tuple(offers),
        trigger=re.compile(trigger, re.I) if trigger else None,
        tries=tries,
        remind_after=(remind_after,) if isinstance(remind_after, timedelta) else tuple(remind_after),
        deliver=deliver,
        on_handoff=on_handoff,
        own_title=title,
        may_read=tuple(may_read),
        goes_after=tuple(goes_after),
        events=events or {},
        confirm_within=confirm_within,
        approve_within=approve_within,
        daytime=daytime if timezone or daytime is not DAYTIME else None,
        anonymous=anonymous,
        identity=None if identity is None else (identity,) if isinstance(identity, str) else tuple(identity),
    )


def job(
    *,
    wording: Mapping[str, str] | None = None,
    timezone: str | None = None,
    spending_limit: float | None = None,
    events: Mapping[str, Any] | None = None,
    confirm_within: timedelta = CONFIRM_WITHIN,
    approve_within: timedelta | None = None,
) -> Callable[[FlowFunction], Flow]:
    """Declare a flow with typed input and no extraction or phrasing. An `ask` pauses it."""
    return lambda fn: Flow(
        fn,
        "job",
        wording or {},
        timezone,
        spending_limit,
        events=events or {},
        confirm_within=confirm_within,
        approve_within=approve_within,
    )

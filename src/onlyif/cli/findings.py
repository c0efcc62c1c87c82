"""What `check` finds in an application, as lines for a person or as JSON for a tool."""

from collections.abc import Iterator

from pydantic import BaseModel, Field, computed_field

from onlyif import analysis
from onlyif.analysis.problems import Place
from onlyif.engine.app import App
from onlyif.errors import NotFound, OnlyifError
from onlyif.flow.flows import Flow
from onlyif.model.check import check_prompt


class PathLine(BaseModel):
    file: str
    line: int
    code: str
    # Which way a condition went. It is None for any other line.
    verdict: bool | None


class Fault(BaseModel):
    message: str
    file: str | None = None
    line: int | None = None
    path: list[PathLine] = []
    as_text: str = Field(exclude=True)

    @classmethod
    def of(cls, found: analysis.Problem | OnlyifError) -> "Fault":
        if isinstance(found, OnlyifError):
            return cls(message=str(found), as_text=str(found))
        path = [
            PathLine(file=_file(place), line=place.line, code=place.text, verdict=verdict)
            for place, verdict in found.path
        ]
        return cls(
            message=found.message,
            file=_file(found.place),
            line=found.place.line,
            path=path,
            as_text=str(found),
        )


class FlowFindings(BaseModel):
    name: str
    ok: bool
    # One that is in a shared sub-flow is listed only for the first flow that has it.
    problems: list[Fault]
    proved: list[str]
    notes: list[str]


class Findings(BaseModel):
    flows: list[FlowFindings] = []
    prompts: list[str] = []
    prompt_problems: list[Fault] = []
    # Why the application cannot be loaded or served.
    error: str | None = None

    @property
    def count(self) -> int:
        return sum(len(flow.problems) for flow in self.flows) + len(self.prompt_problems)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not self.count and self.error is None

    def gather(self) -> None:
        """Check the application in this folder."""
        app = App.load()
        if not app.flows:
            raise NotFound(
                "The workflows folder has no flow to check. Declare one with @conversation or @job."
            )
        for flow in app.flows.values():
            self._check_flow(flow)
        self.prompts = sorted(app.prompts)
        for prompt in app.prompts.values():
            try:
                check_prompt(prompt)
            except OnlyifError as error:
                self.prompt_problems.append(Fault.of(error))
        if not self.count:
            # Making a worker's plugin raises whatever else would stop a worker from starting.
            from onlyif.runtime.worker.plugin import OnlyifPlugin

            OnlyifPlugin(app)

    def _check_flow(self, flow: Flow) -> None:
        faults, notes = list(map(Fault.of, analysis.check(flow))), list(analysis.remarks_on(flow))
        try:
            notes += flow.pages.left_out
        except OnlyifError as error:
            faults.append(Fault.of(error))
        listed = {(one.file, one.line, one.message) for earlier in self.flows for one in earlier.problems}
        new = [one for one in faults if (one.file, one.line, one.message) not in listed]
        proved = [] if faults else list(_proved(flow))
        self.flows.append(
            FlowFindings(name=flow.name, ok=not faults, problems=new, proved=proved, notes=notes)
        )

    def lines(self) -> Iterator[str]:
        for flow in self.flows:
            yield f"{flow.name}: {'ok' if flow.ok else 'FAILED'}"
            if flow.ok:
                yield from _indented(flow.proved or ["nothing to prove: it has no effects"])
            else:
                yield from _indented([one.as_text for one in flow.problems] or ["for a cause listed above"])
            yield from _indented([f"note: {note}" for note in flow.notes])
        yield f"prompts: {'FAILED' if self.prompt_problems else 'ok'}"
        yield from _indented([one.as_text for one in self.prompt_problems] or [", ".join(self.prompts)])


def _file(place: Place) -> str:
    return str(place).rpartition(":")[0]


def _indented(texts: list[str]) -> list[str]:
    return [f"  {line}" for text in texts for line in text.splitlines()]


def _proved(flow: Flow) -> Iterator[str]:
    walk = analysis.analyse(flow)
    for name, action in (walk.guarded_reads | walk.effects).items():
        left = [guard.name for guard in action.guards if (name, guard.name) in walk.unproved]
        if proved := [guard.name for guard in action.guards if guard.name not in left]:
            yield f"proved: every path to {name} passes {', '.join(proved)}"
        if left:
            yield f"held at run time: {name}.attempt is refused without {', '.join(left)}"
        if not action.guards:
            yield f"nothing to prove: {name} has no only_if"

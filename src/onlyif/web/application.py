"""What an operator can learn of the application: its flows, its prompts, and what they cost."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, PydanticUserError, TypeAdapter

from onlyif import analysis, ledger
from onlyif.engine.records import Branch
from onlyif.errors import OnlyifError
from onlyif.flow.flows import Flow
from onlyif.flow.prompt import AnyPrompt
from onlyif.flow.steps import StepKind
from onlyif.studio.experiment import CALLS, Experiment, experiment, prompt_named, recorded_calls
from onlyif.web.access import Guarded, Here
from onlyif.web.chat import Body

# How many of the latest conversations are searched for a prompt's failures.
SEARCHED = 200
_STEP_KINDS = {*get_args(StepKind), "instruct"}

# The operators' router includes this one, under its own prefix and checks.
router = APIRouter(route_class=Guarded)


class Trying(Body):
    template: str | None = Field(None, description="A template's text.")
    model: str | None = None
    ids: list[str] = Field([], description="Only calls from these conversations.")
    turn: int | None = Field(None, description="Only calls of this turn.")
    failed: bool = Field(False, description="Only calls that did not end as ok.")
    limit: int = 20


class Drawing(Body):
    path: list[Branch] = Field([], max_length=2000, description="A turn's path, to mark.")
    stopped_at: str | None = Field(None, description="The call that failed, beyond which nothing is marked.")


class Failure(BaseModel):
    id: str
    call: ledger.Entry


@router.get("/application")
async def application(site: Here) -> dict[str, Any]:
    """The flows with their fields, and where the Temporal UI is."""
    return {
        "flows": [_described(flow) for flow in site.app.flows.values()],
        "has_model": site.client.has_model,
        "temporal_ui": site.client.ui_url,
        "encrypted": bool(site.client.settings.encryption_keys),
    }


def _described(flow: Flow) -> dict[str, Any]:
    nodes = [edge.end for edge in analysis.graph_of(flow).edges]
    remembered = {name for node in nodes if node.kind == "remember" for name in node.name.split(", ")}
    shown = ("name", "about", "schema", "trusted", "attachment")
    return {
        "name": flow.name,
        "kind": flow.kind,
        "about": flow.about,
        "offers": [other.name for other in flow.offers],
        "fields": [
            {key: getattr(spec, key) for key in shown} | {"remembered": spec.name in remembered}
            for spec in flow.fields.values()
        ],
        "events": {name.lower(): _fields_of(kind) for name, kind in flow.events.items()},
        # A job that has ended has its outcome as its status.
        "outcomes": sorted({node.name for node in nodes if flow.kind == "job" and node.kind == "finish"}),
    }


def _fields_of(kind: Any) -> list[dict[str, Any]] | None:
    """The fields of an event's data. None unless each is a plain value, which a form can take."""
    try:
        properties = TypeAdapter(kind).json_schema().get("properties", {})
    except PydanticUserError:
        return None
    fields = []
    for name, schema in properties.items():
        options = [one for one in schema.get("anyOf", [schema]) if one.get("type") != "null"]
        if len(options) != 1 or options[0].get("type") not in ("string", "integer", "number", "boolean"):
            return None
        fields.append({"name": name, "about": schema.get("description"), "schema": options[0]})
    return fields or None


@router.post("/flows/{name}/diagram", response_class=Response)
async def diagram(site: Here, name: str, drawing: Drawing | None = None) -> Response:
    """The flow as SVG. With a path, it is the flow that served that turn: this one, or one that it offers."""
    flow, drawing = site.app.flow(name), drawing or Drawing.model_validate({})
    svg = analysis.svg(_served_by(flow, drawing.path), drawing.path, drawing.stopped_at)
    return Response(svg, media_type="image/svg+xml")


@router.post("/flows/{name}/reached")
async def reached(site: Here, name: str, drawing: Drawing) -> list[str]:
    """The names of the steps that a turn's path leads to. Any other step of that turn was the engine's."""
    graph = analysis.graph_of(_served_by(site.app.flow(name), drawing.path))
    edges = graph.picture(drawing.path, drawing.stopped_at).edges
    return sorted({edge.end.name for edge, taken in edges.items() if taken and edge.end.kind in _STEP_KINDS})


def _served_by(flow: Flow, path: list[Branch]) -> Flow:
    served = [flow.family[function.lower()] for function, _, _ in path if function.lower() in flow.family]
    return [flow, *served][-1]


@router.get("/costs")
async def costs(
    site: Here,
    by: Annotated[list[str], Query()] = ["flow", "prompt", "version"],  # noqa: B006
    flow: str | None = None,
    since: str | None = None,
    until: str | None = None,
    limit: Annotated[int | None, Query(ge=1, description="Only this many of the newest.")] = None,
) -> ledger.Costs:
    """Model calls, failures, tokens and cost, by flow, prompt, version or model."""
    return await ledger.costs(site.client, by=by, flow=flow, since=since, until=until, limit=limit)


@router.get("/prompts")
async def prompts(site: Here) -> list[dict[str, str]]:
    """Each prompt, with the template that this process loaded, and the file that would change it."""
    return [
        {
            "name": name,
            "version": prompt.version,
            "model": prompt.model_under(site.client.settings),
            "template": prompt.source,
            "file": _file_of(prompt),
        }
        for name, prompt in sorted(site.app.prompts.items())
    ]


def _file_of(prompt: AnyPrompt) -> str:
    if prompt.engine:
        return f"prompts/{prompt.name}.md"
    inside = prompt.path.is_relative_to(Path.cwd())
    return (prompt.path.relative_to(Path.cwd()) if inside else prompt.path).as_posix()


@router.get("/prompts/{name}/failures")
async def failures(site: Here, name: str) -> list[Failure]:
    """The prompt's newest calls that did not end as ok."""
    calls = await recorded_calls(site.client, prompt_named(site.app, name), failed=True, among=SEARCHED)
    return [Failure(id=id, call=call) for id, call in calls]


@router.post("/prompts/{name}/experiment", response_model=Experiment)
async def run_experiment(
    site: Here,
    name: str,
    trying: Trying,
    progress: Annotated[bool, Query(description="Answer in lines of JSON, as the calls end.")] = False,
) -> Experiment | Response:
    """Make recorded calls again under another template or model. It costs money, and changes nothing."""
    run = partial(experiment, site.client, prompt_named(site.app, name), **trying.model_dump())
    if not progress:
        return await run()
    return StreamingResponse(_with_progress(run), media_type="application/x-ndjson")


async def _with_progress(run: Callable[..., Awaitable[Experiment]]) -> AsyncIterator[str]:
    """Lines of `done` and `of`, then one of `result` or `detail`. The calls stop if the reader leaves."""
    lines = asyncio.Queue[dict[str, Any] | None]()
    task = asyncio.ensure_future(run(progress=lambda done, of: lines.put_nowait({"done": done, "of": of})))
    task.add_done_callback(lambda _: lines.put_nowait(None))
    try:
        while line := await lines.get():
            yield json.dumps(line) + "\n"
        yield json.dumps({"result": task.result().model_dump(mode="json")}) + "\n"
    except OnlyifError as error:
        yield json.dumps({"detail": str(error)}) + "\n"
    finally:
        task.cancel()


class Ids(Body):
    ids: list[str] = Field(max_length=CALLS)


@router.post("/erased")
async def erased(site: Here, asked: Ids) -> dict[str, float]:
    """When each of these ids was last erased, in seconds since 1970. One that never was is left out."""
    return {id: at for id in set(asked.ids) if (at := await site.client.store.erased_at(id))}

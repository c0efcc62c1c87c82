"""A period's report and audit, for operators."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from onlyif import ledger
from onlyif.ledger import figures
from onlyif.web.access import Guarded, Here

# The operators' router includes this one, under its own prefix and checks.
router = APIRouter(route_class=Guarded)


class Wanted(BaseModel):
    since: str | None = Field(None, description="A day or a time in UTC, or how long ago, such as `7d`.")
    until: str | None = Field(None, description="The same. A day counts to its end.")
    flow: str | None = Field(None, description="Only this flow's requests.")
    format: Literal["json", "csv"] = "json"


class Auditing(Wanted):
    full: bool = Field(False, description="With customers' words and values.")


@router.get("/report", response_model=ledger.Report)
async def report(site: Here, wanted: Annotated[Wanted, Query()]) -> ledger.Report | Response:
    """How requests ended, where customers left, hand-overs, unanswered questions, turns and cost."""
    found = await ledger.report(site.client, **wanted.model_dump(exclude={"format"}))
    if wanted.flow and not found.conversations:
        site.app.flow(wanted.flow)  # It refuses a misspelt name.
    return _download("report.csv", found.csv()) if wanted.format == "csv" else found


class Paging(figures.Figure):
    skip: int = Field(0, ge=0)
    limit: int = Field(50, ge=1, le=1000)


@router.get("/report/conversations")
async def conversations_behind(site: Here, wanted: Annotated[Paging, Query()]) -> figures.Conversations:
    """The conversations behind one figure of the report, latest first, and how many there are."""
    flow = site.app.flow(wanted.flow) if wanted.flow and wanted.edge is not None else None
    return await figures.conversations_behind(site.client, wanted, flow, skip=wanted.skip, limit=wanted.limit)


@router.get("/flows/{name}/traffic")
async def traffic(
    site: Here, name: str, since: str | None = None, until: str | None = None
) -> figures.Traffic:
    """The flow's diagram, with the number of requests that took each edge."""
    return await figures.traffic(site.client, site.app.flow(name), since=since, until=until)


@router.get("/audit", response_model=ledger.Audit)
async def audit(site: Here, wanted: Annotated[Auditing, Query()]) -> ledger.Audit | Response:
    """Every effect, with its guards and the yeses behind them."""
    found = await ledger.audit(site.client, **wanted.model_dump(exclude={"format"}))
    if wanted.flow and not (found.effects or found.erased):
        site.app.flow(wanted.flow)  # A misspelt name must not pass.
    return _download("audit.csv", found.csv()) if wanted.format == "csv" else found


def _download(name: str, text: str) -> Response:
    disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(text, media_type="text/csv", headers=disposition)

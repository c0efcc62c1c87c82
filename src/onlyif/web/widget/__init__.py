"""The chat widget's script, and a sample page that shows it."""

import gzip
import json
from functools import cache
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse

from onlyif.runtime.admission import closed_to_strangers
from onlyif.web.access import Here, router_for

FOLDER = Path(__file__).parent
SAMPLE = FOLDER / "sample"

pages, router = APIRouter(include_in_schema=False), router_for("operators", "/api")


@cache
def script(compressed: bool) -> bytes:
    """The three files as one, so that a site needs one tag and no stylesheet."""
    style, link, view = ((FOLDER / name).read_text("utf-8") for name in ("style.css", "link.js", "view.js"))
    whole = f'(() => {{\n"use strict";\nconst STYLE = {json.dumps(style)};\n{link}\n{view}}})();\n'.encode()
    return gzip.compress(whole) if compressed else whole


@pages.get("/widget.js")
async def widget(request: Request) -> Response:
    compressed = "gzip" in request.headers.get("Accept-Encoding", "")
    headers = {
        "Cache-Control": "public, max-age=600",
        "Vary": "Accept-Encoding",
        "Cross-Origin-Resource-Policy": "cross-origin",
    }
    encoding = {"Content-Encoding": "gzip"} if compressed else {}
    return Response(script(compressed), media_type="text/javascript", headers=headers | encoding)


@pages.get("/sample")
async def sample_page() -> Response:
    return FileResponse(SAMPLE / "index.html")


@router.get("/samples")
async def samples(site: Here) -> list[dict[str, Any]]:
    """For the sample page: each conversation, and an example of each trusted value that names a customer."""
    flows = site.app.flows.values()
    offered = {other.name for flow in flows for other in flow.offers}
    found = []
    for flow in flows:
        if flow.kind == "conversation" and flow.name not in offered:
            examples, blanks = {}, {}
            for name, owner in flow.trusted.items():
                if given := owner.state.model_fields[name].examples:
                    examples[name] = given[0]
                elif owner.fields[name].schema.get("type") in ("string", "integer"):
                    blanks[name] = ""
            about = {"name": flow.name, "about": flow.about, "anonymous": not closed_to_strangers(flow)}
            found.append(about | {"trusted": examples or blanks})
    return found

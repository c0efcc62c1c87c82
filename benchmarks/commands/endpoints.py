"""The endpoints of `serve`, each timed as a whole request."""

import base64
import time
from typing import Any

import httpx2

from benchmarks.commands.inputs import BOOK, CROWD, NOTHING, PHOTO, TALK, TEXT, Pass
from benchmarks.dialogues import PERSON, TURNS
from benchmarks.rig import Broken

ONE = "/api/conversations/{id}"
RETURNS, EXTRACT = {"name": "returns"}, {"name": "extract"}


class Endpoints:
    """`http` has an operator's token."""

    def __init__(self, http: httpx2.Client, given: Pass) -> None:
        self.http, self.given = http, given

    def timed(
        self, input: str, route: str, fill: dict[str, str] | None = None, shows: str = "", **options: Any
    ) -> Any:
        """It must succeed, and its body must hold `shows`. Any word after the path only names the row."""
        method, path, *_ = route.format_map({"id": self.given.returns, **(fill or {})}).split()
        began = time.perf_counter()
        response = self.http.request(method, path, **options)
        self.given.record(route, input, time.perf_counter() - began)
        if not response.is_success or shows.encode() not in response.content:
            raise Broken(f"{route} answered {response.status_code}, without {shows!r}: {response.text[:500]}")
        return response.json() if "json" in response.headers.get("content-type", "") else response.content

    def approval_of(self, id: str) -> str:
        [wait] = self.http.get(f"{ONE}/ledger".format(id=id), params={"after": -1}).json()["waits"]
        return str(wait["key"])

    def pages(self) -> None:
        for path in ("/", "/openapi.json", "/widget.js", "/sample"):
            self.timed(NOTHING, f"GET {path}")
        for path in ("application", "prompts", "samples"):
            self.timed(NOTHING, f"GET /api/{path}")
        self.timed(NOTHING, "POST /api/flows/{name}/diagram", RETURNS, "<svg", json={})
        self.timed(NOTHING, "POST /api/flows/{name}/reached", RETURNS, json={})

    def session(self) -> None:
        browser = {"Authorization": f"Bearer {self.timed(NOTHING, 'POST /api/session')['token']}"}
        self.timed(NOTHING, "GET /api/session", headers=browser)
        self.timed(NOTHING, "DELETE /api/session", headers=browser)

    def customer(self) -> None:
        timed = self.timed
        timed(NOTHING, "POST /api/chat/visitors", shows="token", json={"flow": "appointments"})
        signed_in = {"flow": "returns", "id": self.given.returns, "trusted": {"customer": "c1"}}
        customer = {"Authorization": f"Bearer {timed(NOTHING, 'POST /api/tokens', json=signed_in)['token']}"}
        content = (self.given.folder / "photo.png").read_bytes()
        photo: Any = {"params": {"name": "photo.png"}, "content": content}
        timed(PHOTO, "POST /api/chat/files", headers=customer, **photo)
        sent = {"text": TURNS[1].text, "files": [timed(PHOTO, f"POST {ONE}/files", **photo)["id"]]}
        timed(TALK, "POST /api/chat/messages", shows="4521", headers=customer, json=sent)
        timed(TALK, "GET /api/chat/messages", shows="4521", headers=customer)
        [file] = timed(TALK, f"GET {ONE}/ledger")["files"]
        timed(PHOTO, "GET /files/{token}", {"token": file["url"].rpartition("/")[2]})

    def waiting(self) -> None:
        payout = {"id": self.given.payouts}
        self.timed(
            TALK, f"POST {ONE}/open", payout, "manager", json={"flow": "payouts", "set": {"amount": 5}}
        )
        self.timed(TALK, f"POST {ONE}/deny", payout, "A director")
        approval = self.approval_of(self.given.payouts)
        self.timed(TALK, f"POST {ONE}/approve", payout, "The invoice", json={"approval": approval})
        self.timed(TALK, f"POST {ONE}/event", payout, '"handoff"', json={"name": "invoice", "data": "A1"})
        self.timed(TALK, f"POST {ONE}/settle", payout, json={"done": True})

    def reports(self) -> None:
        timed, size = self.timed, self.given.size
        timed(TALK, f"GET {ONE}/export", shows="extract")
        timed(CROWD, "GET /api/conversations", shows=self.given.returns, params={"limit": 1000})
        timed(CROWD, "GET /api/count", shows="count")
        timed(CROWD, "GET /api/inboxes")
        timed(CROWD, "GET /api/costs", shows="extract")
        timed(CROWD, "GET /api/report", shows="outside_window")
        timed(CROWD, "GET /api/report/conversations", shows=self.given.returns, params={"limit": 1000})
        timed(CROWD, "GET /api/flows/{name}/traffic", RETURNS)
        timed(CROWD, "GET /api/audit", shows="pay_out")
        timed(CROWD, "GET /api/prompts/{name}/failures", EXTRACT)
        timed("5 calls", "POST /api/prompts/{name}/experiment", EXTRACT, json={"limit": 5 * size})
        timed("5 ids", "POST /api/erased", json={"ids": [f"c-{n}" for n in range(5 * size)]})

    def operator(self) -> None:
        self.timed(TALK, f"POST {ONE}/lift")
        self.timed(TALK, f"POST {ONE}/say", shows='"handoff"', json={"flow": "returns", "text": PERSON.text})
        self.timed(TALK, f"POST {ONE}/reply", json={"text": "Hello, this is a colleague."})
        self.timed(TALK, f"POST {ONE}/hand-back")
        self.timed(TALK, f"DELETE {ONE}")

    def job(self) -> None:
        id, text = f"job-{self.given.returns}", (self.given.folder / "book.txt").read_bytes()
        upload = self.http.post(f"/api/conversations/{id}/files", params={"name": "book.txt"}, content=text)
        job = {"flow": "itinerary", "files": [upload.json()["id"]], "wait": True}
        self.timed(BOOK, f"POST {ONE}/start", {"id": id}, '"generated"', json=job)

    def codec(self) -> None:
        payloads = {"payloads": [{"data": base64.b64encode(b"x" * 2000 * self.given.size).decode()}]}
        fill = {"token": self.timed(NOTHING, "POST /api/codec-link")["path"].rpartition("/")[2]}
        for route in ("POST /codec/{direction}", "POST /codec/{token}/{direction}"):
            self.timed(TEXT, route, fill | {"direction": "decode"}, json=payloads)

    def time_all(self) -> None:
        self.pages()
        self.session()
        self.customer()
        self.waiting()
        self.reports()
        self.operator()
        self.job()
        self.codec()

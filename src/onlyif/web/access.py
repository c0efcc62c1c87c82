"""Who is calling, what they may reach, and how often."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Literal

from cachetools import TTLCache
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from onlyif import ledger, limits
from onlyif.engine.app import App
from onlyif.engine.dialogue.customer import is_theirs
from onlyif.engine.dialogue.named_values import trusted_in
from onlyif.errors import Busy, InputError, NotFound, OtherCustomer
from onlyif.flow.calls import digest
from onlyif.flow.flows import Flow
from onlyif.runtime.admission import COUNTED_CALLERS, Rates, check_trusted
from onlyif.runtime.client import Client
from onlyif.web.grants import ADMIN, Grants
from onlyif.web.tokens import Customer, Operator, P, Tokens


@dataclass
class Site:
    client: Client
    app: App
    tokens: Tokens
    rates: Rates = field(default_factory=Rates)
    # The customers whose conversation was lately found to be theirs. The engine checks every message anyway.
    _owners: TTLCache[str, bool] = field(default_factory=lambda: TTLCache(COUNTED_CALLERS, 60))

    def count(self, what: str, id: str = "", stranger: Request | None = None) -> None:
        try:
            self.rates.count(what, id)
            if stranger:
                self.rates.count_stranger(what, stranger.client.host if stranger.client else "")
        except Busy as error:
            raise HTTPException(429, str(error), {"Retry-After": "60"}) from None

    async def check_not_erased(self, customer: Customer) -> None:
        """The id may since have been given to someone else."""
        if customer.made < await self.client.store.erased_at(customer.id):
            raise refused("The token's conversation was erased. Get a new one")

    def check_is_theirs(self, customer: Customer, found: ledger.Ledger) -> None:
        flow = self.app.flow(customer.flow)
        if found.flow != customer.flow:
            raise HTTPException(403, "The token's conversation belongs to another flow. Get a new token.")
        if not is_theirs(
            found.conversation, flow, trusted_in(flow, customer.trusted, datetime.now(flow.zone))
        ):
            raise OtherCustomer

    async def check_may_write(self, customer: Customer) -> None:
        """Before a message too, since a repeat of another's message id would get that one's reply."""
        if (owner := digest(customer.model_dump(), length=32)) not in self._owners:
            with suppress(NotFound):
                found = await ledger.read(self.client, customer.id, -1)
                if found.flow == customer.flow:
                    self.check_is_theirs(customer, found)
                    self._owners[owner] = True

    def flow_for(self, customer: Customer) -> Flow:
        """InputError if the token asks for what a customer cannot be given."""
        check_trusted(flow := self.app.flow(customer.flow), customer.trusted)
        return flow

    @property
    def grants(self) -> Grants:
        return Grants(self.client.store)

    async def open(self, token: str, kind: type[P]) -> P | None:
        """What a token says, unless it is wrong, has expired or was revoked."""
        claims = self.tokens.open(token, kind)
        return claims if claims and all([await self.grants.owner(grant) for grant in claims.grants]) else None


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


Here = Annotated[Site, Depends(_site)]
BEARER = HTTPBearer(auto_error=False)


class Guarded(APIRoute):
    """Checks the token first. FastAPI would read and parse the body before running any dependency."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            request.state.caller = await _caller(await _site(request), await BEARER(request))
            return await handler(request)

        return guarded


async def _caller(site: Site, bearer: HTTPAuthorizationCredentials | None) -> Operator | Customer:
    if not bearer:
        raise refused("There is no token. Get one")
    token = bearer.credentials
    if operator := Operator(name=ADMIN) if site.tokens.is_admin(token) else await site.open(token, Operator):
        site.count("operators' requests")
        return operator
    if customer := await site.open(token, Customer):
        site.count("requests", customer.id)
        await site.check_not_erased(customer)
        return customer
    raise refused("The token is wrong, has expired or was revoked. Get a new one")


def refused(cause: str) -> HTTPException:
    detail = f"{cause}, and send it as `Authorization: Bearer TOKEN`."
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


async def _operator(request: Request) -> Operator:
    if not isinstance(caller := request.state.caller, Operator):
        raise HTTPException(403, "This is for operators. A customer's token works only under /api/chat.")
    return caller


async def _name(request: Request) -> str:
    return (await _operator(request)).name


async def _customer(site: Here, request: Request) -> Customer:
    if not isinstance(caller := request.state.caller, Customer):
        raise HTTPException(403, "This needs a customer's token. Make one with POST /api/tokens.")
    try:
        site.flow_for(caller)
    except InputError:
        # The cause would name the trusted fields.
        raise HTTPException(
            403, "The token's flow or trusted values are missing or not allowed. POST /api/tokens says which."
        ) from None
    return caller


async def _id(id: str) -> str:
    return limits.clean_id("The conversation's id", id)


Acting = Annotated[Operator, Depends(_operator)]
# The operator's name, for the ledger.
By = Annotated[str, Depends(_name)]
Signed = Annotated[Customer, Depends(_customer)]
Id = Annotated[str, Depends(_id)]


def router_for(who: Literal["customers", "operators"], prefix: str = "") -> APIRouter:
    check = Depends(_operator) if who == "operators" else Depends(_customer)
    return APIRouter(prefix=prefix, tags=[who], route_class=Guarded, dependencies=[Depends(BEARER), check])

"""Tokens that an operator's token can make: a browser's session, and a customer's token."""

import time
from datetime import UTC, datetime
from typing import Any

from fastapi import HTTPException

from onlyif.web.access import Acting, Here, router_for
from onlyif.web.chat import Body
from onlyif.web.tokens import CUSTOMER_SECONDS, LONGEST_SECONDS, Operator, customer_of

router = router_for("operators", "/api")


class TokenOrder(Body):
    flow: str
    id: str
    trusted: dict[str, Any] = {}
    seconds: float = CUSTOMER_SECONDS


@router.post("/tokens")
async def make_token(site: Here, operator: Acting, order: TokenOrder) -> dict[str, str]:
    """A customer's token for one conversation. It ends early if the token that made it does."""
    customer = customer_of(order.flow, order.id, order.trusted, order.seconds)
    customer.grants = operator.grants
    site.flow_for(customer)
    expires = datetime.fromtimestamp(customer.expires, UTC).isoformat(timespec="seconds")
    return {"token": site.tokens.seal(customer), "expires": expires}


@router.post("/session")
async def sign_in(site: Here, operator: Acting) -> dict[str, str]:
    """A token for a browser to keep in place of the operator's own, for 30 days or until signing out."""
    if not operator.is_session:
        operator = Operator(
            name=operator.name,
            is_session=True,
            grants=[*operator.grants, await site.grants.give("sessions", operator.name)],
            expires=time.time() + LONGEST_SECONDS,
        )
    return {"token": site.tokens.seal(operator), "name": operator.name}


@router.get("/session")
async def signed_in(operator: Acting) -> dict[str, str]:
    """The operator's name."""
    return {"name": operator.name}


@router.delete("/session")
async def sign_out(site: Here, operator: Acting) -> dict[str, str]:
    """End this session."""
    if not operator.is_session:
        raise HTTPException(400, "This token is not a session. End it with `token NAME --revoke`.")
    await site.grants.end(operator.grants[-1])
    return {"name": operator.name}

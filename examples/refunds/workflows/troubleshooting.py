from typing import Annotated

from activities.refunds import own_order, send_update
from onlyif import Reads, State, Step, Trusted, ask, conversation, finish, handoff, instruct

WORDING = {
    "order_id": "Which order is not working?",
    "unknown_order": "I can't find that order among yours. Could you check the number?",
    "check_cable": "Please push the power cable in firmly, at both ends. How is it now?",
    "restart": "Please hold the power button for ten seconds, and let it start again. How is it now?",
    "install": "I have sent it an update. Please choose Install on its screen. How is it now?",
    "fixed": "Good, I'm glad that it works.",
    "still_broken": "That is all I can try. A colleague will reply here.",
}
OUTCOMES = {"works": "It works", "broken": "Still broken"}


class Trouble(State):
    customer: Annotated[str | None, Trusted] = None
    order_id: Annotated[str | None, Reads(r"\b\d{4,8}\b")] = None


@conversation(wording=WORDING, timezone="America/Chicago")
async def troubleshooting(state: Trouble) -> Step:
    """Get a device working again."""
    order = await own_order(await ask("order_id"), state.customer)
    if order is None:
        return ask("order_id", because="unknown_order")
    for remedy in ("check_cable", "restart"):
        if await instruct(remedy, choices=OUTCOMES) == "works":
            return finish("fixed")
    await send_update(order.id)
    if await instruct("install", choices=OUTCOMES) == "works":
        return finish("fixed")
    return handoff("still_broken")

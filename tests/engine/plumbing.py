"""A flow that asks for a yes or no, a name and a list, and a menu that offers it."""

from onlyif import State, Step, ask, confirm, confirmed, conversation, finish, reply


class Fault(State):
    leaking: bool | None = None
    name: str | None = None
    rooms: list[str] | None = None


WORDING = {
    "leaking": "Is it leaking?",
    "name": "Name?",
    "rooms": "Which rooms?",
    "visit": "Come?",
    "ok": "OK.",
}


@conversation(wording=WORDING, trigger=r"no water|\bplumber\b")
async def plumber(state: Fault) -> Step:
    """Send a plumber."""
    if state.leaking is None:
        return ask("leaking")
    if state.name is None:
        return ask("name")
    if state.rooms is None:
        return ask("rooms")
    if not confirmed("visit"):
        return confirm("visit")
    return finish("ok")


@conversation(wording={"menu": "How can I help?"}, offers=[plumber], tries=2)
async def reception(state: State) -> Step:
    """Greet."""
    return reply("menu")

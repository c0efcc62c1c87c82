"""An edge that no turn records has no count."""

from onlyif import State, Step, conversation, finish, lookup
from onlyif.ledger import figures


@lookup
async def shelves() -> list[int]:
    return [1, 2]


@lookup
async def dust(shelf: int) -> None: ...


@conversation(wording={"done": "Done."})
async def rounds(state: State) -> Step:
    """Go round the shelves."""
    for shelf in await shelves():
        await dust(shelf)
    return finish("done")


@conversation(wording={"done": "Done."}, offers=[rounds])
async def front(state: State) -> Step:
    """Say hello."""
    return finish("done")


async def test_a_way_back_and_an_offer_have_no_count(run_app):
    client = await run_app(front, rounds)
    await client.say("rounds", "one", "hello")
    await client.say("front", "two", "hello")

    looping, offering = [await figures.traffic(client, flow) for flow in (rounds, front)]

    counts = {edge.label: edge.count for edge in looping.edges}
    assert (counts["next item"], counts["if there are none"], counts[""]) == (None, 0, 1)
    assert {edge.label: edge.count for edge in offering.edges} == {"": 1, "on request": None}
    assert ">0<" not in offering.svg.replace(" ", "").replace("&#160;", "")

"""The explorer finds no breach in the sample job."""

from onlyif import App
from onlyif.testing import explore
from tests.sizes import sizes
from workflows.itinerary import itinerary


@sizes("stories", 4, 8)
def test_no_story_breaks_a_promise(desk, lantern, draft, stories):
    real = {name: action.fn for name, action in App(itinerary).actions.items()}
    prompts = {"read_part": desk.reading, "generate_route": draft()}
    examples = {"title": ["cleopatra"], "book": [desk.file(lantern)]}
    counts = explore(itinerary, real | prompts, examples=examples, stories=stories)
    assert counts["with an effect"] > 0

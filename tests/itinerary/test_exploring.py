"""The explorer finds no breach in the sample job."""

from onlyif import App
from onlyif.testing import explore
from workflows.itinerary import itinerary


def test_no_story_breaks_a_promise(desk):
    real = {name: action.fn for name, action in App(itinerary).actions.items()}
    counts = explore(itinerary, real, examples={"title": ["cleopatra"]}, stories=4)
    assert counts["stories"] >= 4

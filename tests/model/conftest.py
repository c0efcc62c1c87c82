import pytest
from pydantic import BaseModel

from onlyif import Attachment, Photo, Prompt, Settings
from onlyif.flow.calls import PromptArgs
from onlyif.model.call import Model
from onlyif.testing import MessagesServer


class Note(BaseModel):
    text: str = ""
    photos: list[Photo] = []
    file: Attachment | None = None


class Grade(BaseModel):
    stars: int


@pytest.fixture(scope="module")
def listening():
    with MessagesServer() as server:
        yield server


@pytest.fixture
def api(listening, onlyif_home, monkeypatch):
    """The local server, with every provider's address leading to it."""
    listening.reset()
    for name, value in listening.variables.items():
        monkeypatch.setenv(name, value)
    return listening


@pytest.fixture
async def grade(api):
    """One attempt at a small prompt, which the server answers with `reply`."""
    made = []

    async def attempt(reply, *, model=None, source="Grade {{ text }}", input=None, options=None, **rest):
        made[:] = made or [Model(Settings.load())]
        api.script("grade", reply)
        prompt = Prompt("grade", Note, Grade, model=model, **options or {})
        args = PromptArgs(input=input or {"text": "this"}, repair=rest.pop("repair", None))
        return await made[0].attempt(prompt, args, source=source, **rest)

    yield attempt
    for model in made:
        await model.aclose()

"""`extract` writes the terms by which a question's page is found."""

from onlyif import State, Step, conversation, reply, simulate
from onlyif.engine import memory
from onlyif.testing import extracted


@conversation(wording={"menu": "Was kann ich tun?"}, locale="de_DE")
async def desk(state: State) -> Step:
    """Answer questions."""
    return reply("menu")


async def test_terms_are_asked_for_in_the_pages_language_and_kept_with_the_question(monkeypatch):
    kept = []
    monkeypatch.setattr(memory, "add_inquiry", lambda _, inquiry: kept.append(inquiry))
    reading = extracted(kind="question", asks="What is postage?", search=["Versandkosten", " ", " Porto "])
    chat = simulate(desk, {"extract": reading})
    await chat.say("what's postage?")
    assert chat.called("extract")[0]["input"]["page_languages"] == ["de"]
    assert kept[-1].search == ["Versandkosten", "Porto"]

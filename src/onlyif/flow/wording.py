"""Fixed wording: text with {placeholders}, and the lines that the engine says for every flow."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter, ValidationError

from onlyif.errors import DefinitionError, faults_of

REWORDINGS = "rewordings.json"
# By language, and then by the author's wording.
Rewordings = dict[str, dict[str, str]]

PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")
# A full stop after a title, an initial or a common abbreviation ends no sentence.
_ABBREVIATION = re.compile(
    r"(?:\b(?:Mr|Mrs|Ms|Mx|Dr|Dra|Prof|Sr|Sra|Jr|Rev|St|Mt|Ave|Rd|Apt|Dept|Inc|Ltd|Co|Corp|vs|approx)"
    r"|(?<![\w'’])[^\W\d])\.\Z"
)

# A flow replaces any of these in its own wording, under the key with "engine." before it.
BUILT_IN = {
    "greeting": "Hello!",
    "sympathy": "I'm sorry to hear that.",
    "thanks": "Thank you.",
    "youre_welcome": "You're welcome.",
    "go_ahead": "Shall I go ahead?",
    "only_choice": "There is only one: {choice}. Is that the one?",
    "take_your_time": "Take your time, and tell me when you're ready.",
    "closing": "Is there anything else I can help with?",
    "handoff": "I'm passing this to a colleague, who will reply here.",
    "with_person": "A colleague has your message and will reply here.",
    "cancelled": "All right, I've dropped that request.",
    "undone": "All right, I've dropped that request, and taken back what I had arranged for it.",
    "stands": "All right, I'll go no further. What was already done stands.",
    "partly_undone": "All right, I'll go no further. I've taken back what I could, and the rest stands.",
    "cannot_undo": "Part of that may already have been done, so I can't drop it myself.",
    "denied": "I'm sorry, that was not approved.",
    "approval": "That needs a colleague's approval. I'll write as soon as I have their answer.",
    "wait": "That is under way. I'll write as soon as there is news.",
    "check_reading": "Before I go ahead, please check your request: {request}{values}. Is that right?",
    "check_withdrawal": "Do you want me to drop this request: {request}{values}?",
    "under_way": "That request is already under way. If you want a second one, say 'another one'.",
    "earlier_question": "I took that for a reply to an earlier message.",
    "yes_or_no": "Sorry, was that a yes or a no?",
    "also_changed": "I have also changed the {field}.",
    "next_request": "Next: {request}.",
    "resuming": "Back to your earlier request: {request}.",
    "goodbye": "Thank you, and goodbye.",
    "extra_file": "Thank you. That request is complete, so I don't need another file.",
    "after_sign_in": "I can look that up once I know who you are.",
    "ambiguous": "That fits more than one of the options.",
    "can_type": "You can answer in a few plain words, say 'never mind', or ask for a person.",
    "can_do": "You can ask for a person, or for this: {requests}.",
    "can_ask": "You can make a new request, or ask for a person.",
    "already_done": "That has already gone through, so I haven't changed it. "
    "You can make a new request, or ask for a person.",
    "what_to_change": "All right. What would you like to change?",
    "queued": "After this, I'll come to the rest: {requests}.",
    "noted_for_later": "I've noted that for later: {request}.",
    "queue_full": "I can't take another request until we finish these. Please ask again then.",
    "invalid": "I couldn't use that for the {field}: {reason}.",
    "invalid_briefly": "I couldn't use that for the {field}.",
    "not_offered": "I couldn't match that to one of the options.",
    "not_understood": "Sorry, I didn't understand that.",
    "wrong_file": "I couldn't use the file {file}: {reason}.",
    "wrong_file_briefly": "I couldn't use the file {file}.",
    "dont_know": "I don't know the answer to that. You can ask for a person at any time.",
    "reminder": "Are you still there?",
    "unavailable": "Sorry, I can't do that just now. I've kept your message; write again in a moment.",
    "unreadable": "Sorry, I couldn't work with that message. Could you put it another way?",
    "unconfirmed": "I couldn't confirm that this went through. Write in a moment and I'll try again.",
    "spending_limit": "I can't go on until a colleague has looked at this. I've kept your message.",
    "error": "Sorry, something went wrong on our side. Please try again.",
    "failed": "The job failed: {cause}",
}


@dataclass(frozen=True, init=False)
class Phrase:
    """A line of the flow's wording as a step's value or a choice's label, so that it is translated too.

    `Phrase("refund", amount=total)` is the wording under "refund", with its placeholder filled.
    """

    name: str
    values: dict[str, Any]

    def __init__(self, name: str, /, **values: Any) -> None:
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "values", values)


class Words(str):
    """Text that may be translated, such as a catalogue's word for a colour. Never wrap a customer's data."""


class Verbatim(str):
    """Wording that no model may reword, such as mandated text. Only `rewordings.json` translates it."""


def placeholders(text: str) -> set[str]:
    return set(PLACEHOLDER.findall(text))


def sentences(text: str) -> list[str]:
    """Each with the space that follows it, so that they join to the text again."""
    found: list[str] = []
    for part in re.split(r"(?<=[.!] )|(?<=\n)", text):
        if found and _ABBREVIATION.search(found[-1].rstrip(" ")):
            found[-1] += part
        else:
            found.append(part)
    return found


def load_rewordings(text: str, file: str) -> Rewordings:
    try:
        languages = TypeAdapter(Rewordings).validate_json(text)
    except ValidationError as error:
        raise DefinitionError(f"{file} cannot be read: {faults_of(error)[0]}. Correct it.") from None
    for language, lines in languages.items():
        for wording, reworded in lines.items():
            if reworded and placeholders(reworded) != placeholders(wording):
                raise DefinitionError(
                    f"In {file}, the {language} for {wording!r} has other placeholders. Keep each."
                )
    return {language.strip().lower().replace("_", "-"): lines for language, lines in languages.items()}

"""The prompt that reads a message also sees records, and an instruction hidden in one could sway it.

So what it reports must be borne out by the message alone before it can lead to an effect.
"""

from dataclasses import replace

from onlyif.engine.prompts import CHECK_YES, CheckYesInput
from onlyif.engine.understand.acts import Act, Ask, Reading, Situation, Unclear, Values, Verdict
from onlyif.engine.words import fold, is_english, plainly_agrees, says_stop


async def verify_against_message(
    reading: Reading, situation: Situation, text: str, has_seen_records: bool
) -> Reading:
    acts = list(reading.acts)
    is_plain = is_english(reading.language) and plainly_agrees(text)
    if Verdict(True) in acts and situation.confirming and not is_plain:
        checked = await CHECK_YES(CheckYesInput(wording=situation.question_wording, message=text))
        acts = [Unclear("yes_or_no") if act == Verdict(True) and not checked.yes else act for act in acts]
    if _says_no_to_dropping(reading, situation):
        given = CheckYesInput(wording=situation.question_wording, message=text, to_keep=True)
        if says_stop(text) or not (await CHECK_YES(given)).yes:
            acts = _without_its_no(acts)
    values = [value for act in acts if isinstance(act, Values | Ask) for value in act.changes.values()]
    inferred = any(f" {fold(value)} " not in f" {fold(text)} " for value in values)
    return replace(reading, acts=acts, doubtful=inferred and (has_seen_records or bool(reading.lookups)))


def verify_without_model(reading: Reading, situation: Situation, text: str) -> Reading:
    if _says_no_to_dropping(reading, situation) and (reading.doubtful or says_stop(text)):
        return replace(reading, acts=_without_its_no(reading.acts), doubtful=False)
    return reading


def _says_no_to_dropping(reading: Reading, situation: Situation) -> bool:
    """That no lets the next effect run, which "no, I don't want it" is not meant to."""
    question = situation.question
    return Verdict(False) in reading.acts and question is not None and question.asks_whether_to_drop


def _without_its_no(acts: list[Act]) -> list[Act]:
    return [*(act for act in acts if not isinstance(act, Verdict | Unclear)), Unclear("yes_or_no")]

"""From a turn's notices to what the reply says. It changes nothing."""

from dataclasses import dataclass

from onlyif.engine.records import Notice, happened

_PLACED_APART = ("answered", "unanswered", "leaving", "acknowledged")


@dataclass(frozen=True)
class Standing:
    """Where the conversation stands once the turn's requests have run."""

    # The current question of the request in focus, and what each waiting request last said.
    question: Notice | None
    waits: list[Notice]
    is_with_person: bool
    # The customer is owed a reply. Otherwise the bot speaks only if there is news.
    is_answering: bool
    # For a reply that has nothing else to say.
    closing: Notice


def compose(notices: list[Notice], standing: Standing, may_close: bool = True) -> list[Notice]:
    """In order: what has happened, answers, what is waited for, and one question or a goodbye."""
    if happened(notices, "for_sender"):
        return [notice for notice in notices if notice.kind == "for_sender"]
    answers = [notice for notice in notices if notice.kind in ("answered", "unanswered")]
    news = [notice for notice in _news(notices) if not _is_needless_menu(notice, notices)]
    if standing.is_with_person:
        # The hand-over is the last word.
        return sorted([*answers, *news], key=lambda notice: notice.kind == "handed_over")
    if _ends_short(news):
        return news
    question = _question(notices, standing, has_news=bool(news))
    if not standing.is_answering:
        return [*news, *question]
    if is_leaving(notices, standing):
        said = [notice for notice in news if not _asks_what_to_change(notice)]
        return [*said, *answers, next(notice for notice in notices if notice.kind == "leaving")]
    if (
        not standing.question
        and standing.waits
        and (not [*news, *answers] or _is_lost(notices) or _only_asked_again(notices))
    ):
        # Most likely they want to know how it stands.
        answers = [answer for answer in answers if answer.step and answer.step.name != "dont_know"]
        return [*news, *answers, *standing.waits]
    if not question and news and (news[-1].kind == "replied" or _is_menu(news[-1])):
        # The flow's `reply` hands the word back to the customer, as a question does.
        return [*news[:-1], *answers, news[-1]]
    return [*news, *answers, *question] or ([standing.closing] if may_close else [])


def is_leaving(notices: list[Notice], standing: Standing) -> bool:
    """A goodbye that comes with a useful answer still gets the next question."""
    return happened(notices, "leaving") and (not standing.question or _is_stuck(notices, standing))


def is_miss(notices: list[Notice], standing: Standing) -> bool:
    """Whether the message got the customer nowhere."""
    if _is_stuck(notices, standing) and not happened(notices, "answered", "needs_time", "wants_repeat"):
        return True
    if happened(notices, "no_change_named") and not happened(notices, "answered"):
        return True
    return _is_lost(notices) and not (standing.question or standing.waits)


def _news(notices: list[Notice]) -> list[Notice]:
    news: list[Notice] = []
    for notice in notices:
        has_own_place = notice.is_question or notice.kind in _PLACED_APART
        is_repeat = any((notice.line, notice.request) == (earlier.line, earlier.request) for earlier in news)
        if notice.line and not (has_own_place or is_repeat):
            news.append(notice)
    return news


def _is_menu(notice: Notice) -> bool:
    return notice.kind in ("replied", "finished") and notice.step is not None and notice.step.name == "menu"


def _is_needless_menu(notice: Notice, notices: list[Notice]) -> bool:
    """The customer has said what they want: another request follows, or their question has its answer."""
    if not _is_menu(notice):
        return False
    later = notices[notices.index(notice) :]
    if any(one.line and one.request not in (None, notice.request) for one in later):
        return True
    # A `reply` stays, since it hands the word back.
    return notice.kind == "finished" and happened(notices, "answered")


def _asks_what_to_change(notice: Notice) -> bool:
    return notice.kind == "replied" and notice.step is not None and notice.step.name == "what_to_change"


def _ends_short(news: list[Notice]) -> bool:
    """The turn stopped before it could tell whether the open question still stands."""
    return happened(news, "failed", "postponed", "operator_wrote")


def _asked(notices: list[Notice], standing: Standing) -> Notice | None:
    """The notice with which this turn reached the current question."""
    number = standing.question.request if standing.question else None
    return next((one for one in reversed(notices) if one.is_question and one.request == number), None)


def _question(notices: list[Notice], standing: Standing, has_news: bool) -> list[Notice]:
    if standing.question is None:
        return []
    asked = _asked(notices, standing)
    if asked and (standing.is_answering or asked.kind != "repeated"):
        return [asked]
    # Otherwise an "ok" to the news could be taken for the answer to a question further up.
    return [standing.question] if has_news or standing.is_answering else []


def _only_asked_again(notices: list[Notice]) -> bool:
    return happened(notices, "under_way") and not happened(notices, "waiting")


def _is_lost(notices: list[Notice]) -> bool:
    return happened(notices, "not_understood", "unanswered")


def _is_stuck(notices: list[Notice], standing: Standing) -> bool:
    """It ends on the question that was open, and the message brought that no nearer to an answer."""
    if (asked := _asked(notices, standing)) is None:
        return False
    changed = happened(notices, "changed")
    if happened(notices, "yes_dropped") and not changed:
        return True
    is_nearer = happened(notices, "added") or (changed and asked.kind != "repeated")
    return asked.kind != "asked" and (happened(notices, "not_taken") or not is_nearer)

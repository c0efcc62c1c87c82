"""Running the requests that have fallen due, then the one in focus, then each next one, up to a question."""

from dataclasses import dataclass, field
from datetime import timedelta

from onlyif.engine.consulting import Consultation
from onlyif.engine.dialogue import clock, lifecycle, schedule, twins
from onlyif.engine.dialogue.announcing import name_of
from onlyif.engine.dialogue.requests import Requests
from onlyif.engine.dialogue.standing import question_of
from onlyif.engine.execute.failures import recover
from onlyif.engine.execute.halts import MessageWaiting
from onlyif.engine.execute.reaching import Reaching, Report
from onlyif.engine.execute.rehearsal import rehearse
from onlyif.engine.execute.run import Occasion
from onlyif.engine.kinds import kind_of
from onlyif.engine.records import Notice, Request, happened
from onlyif.engine.stepper import Halt

# How long an unanswered question keeps another request's question from being put.
PATIENCE = timedelta(days=1)


async def execute(
    requests: Requests, occasion: Occasion, consultation: Consultation, prompted: bool, earlier: list[Notice]
) -> Report:
    """`prompted` says that the customer is waiting for a reply. `earlier` is what the turn has come to."""
    server = _Server(requests, occasion, consultation, prompted, happened(earlier, "added"))
    try:
        await server.serve()
    except MessageWaiting:
        server.report.notices.append(Notice(kind="paused"))
    return server.report


@dataclass
class _Server:
    requests: Requests
    occasion: Occasion
    consultation: Consultation
    prompted: bool
    message_asked_for_something: bool
    report: Report = field(default_factory=Report)
    # The numbers of the requests that have run.
    served: set[int] = field(default_factory=set)

    async def serve(self) -> None:
        requests = self.requests
        was_busy = requests.focus.question is not None
        for request in requests.due():
            comes_next = self.prompted and (request is requests.focus or request.status == "interrupting")
            if request.is_open and not (comes_next or requests.conversation.handed_over):
                await self._serve_unprompted(request)
        has_news = any(notice.line for notice in self.report.notices)
        # A free-text flow that ran again would act on the same message twice.
        has_answered = kind_of(requests.flow).reads_text and requests.focus.number in self.served
        if self.prompted or ((was_busy or has_news) and not (requests.focus.question or has_answered)):
            await self._converse()

    async def _serve_unprompted(self, request: Request) -> None:
        """For an event, an approval, a deadline, an opener, or a withdrawal."""
        requests = self.requests
        if request is not requests.focus:
            requests.share(requests.focus)
            self.report.notices += requests.prepare(request)
        before = dict(request.state)
        if twin := await self._merged_into_twin(request):
            # An opener for what is already under way only puts that one's question again.
            request, has_step = twin, True
            self.report.notices.extend(filter(None, [question_of(twin, "asked")]))
        else:
            has_step = await self._reach_step(request, prompted=False)
            if request is not requests.focus:
                requests.share(request, unless_as_in=before)
                requests.prepare(requests.focus)
        if has_step and request.question and request is not requests.focus:
            self._put_or_put_off(request)

    def _put_or_put_off(self, request: Request) -> None:
        """Only one question is open at a time, but none keeps another waiting for ever."""
        requests, turn, in_the_way = self.requests, self.requests.turn, self.requests.focus.question
        asked_at = turn.now if self.prompted else in_the_way and (in_the_way.put_at or turn.now)
        if asked_at and turn.now < asked_at + PATIENCE:
            schedule.run_at(request, clock.in_daytime(turn, requests.conversation, asked_at + PATIENCE))
        else:
            self.report.notices += requests.bring_forward(request)

    async def _converse(self) -> None:
        requests, conversation = self.requests, self.requests.conversation
        while not conversation.handed_over:
            request = requests.focus
            has_run = request.number in self.served or not self.prompted
            if not request.is_open or (request.waiting and not request.question and has_run):
                if not self._take_up(self._ready()):
                    return
            elif not request.effects and self._take_up(self._blockers(request, self._ready())):
                continue
            elif twin := await self._merged_into_twin(request):
                self._return_to(twin)
            elif not await self._reach_step(request, self.prompted):
                return
            elif request.is_open and (request.question or not request.waiting):
                # It stands at a question or a reply, unless another request interrupts.
                if not self._take_up([one for one in conversation.others if one.status == "interrupting"]):
                    return
                self._hold_back_reply(request)

    def _hold_back_reply(self, request: Request) -> None:
        """It is said when the request is taken up again."""
        notices = self.report.notices
        notices[:] = [one for one in notices if (one.kind, one.request) != ("replied", request.number)]

    def _ready(self) -> list[Request]:
        """The other requests that wait for nothing but their turn."""

        def is_ready(request: Request) -> bool:
            due = request.schedule.due
            is_put_off = due is not None and (request.status == "queued" or request.schedule.failures > 0)
            if request.status == "waiting":
                return request.question is not None
            return request.status in ("queued", "active") and (self.prompted or not is_put_off)

        others = self.requests.conversation.others
        return [one for one in others if one.status == "interrupting" or is_ready(one)]

    def _blockers(self, request: Request, among: list[Request]) -> list[Request]:
        first = [flow.name for flow in self.requests.turn.flow_of(request).goes_after]
        return [other for other in among if other.flow in first]

    def _take_up(self, candidates: list[Request]) -> bool:
        """Give the focus to the first that need not go after another. False if there is none."""
        requests = self.requests
        if not candidates:
            return False
        candidates = sorted(candidates, key=lambda one: one.status != "interrupting")
        request = next(one for one in candidates if not self._blockers(one, candidates))
        interrupting = [one for one in requests.conversation.others if one.status == "interrupting"]
        # What this very message asked for needs no introduction.
        needs_introduction = not (request.status == "interrupting" and self.message_asked_for_something)
        has_begun = request.effects or (request.question and request.question.put_at)
        for other in interrupting:
            lifecycle.begin_serving(other)
        problems = requests.bring_forward(request, behind=sum(other is not request for other in interrupting))
        if needs_introduction:
            line = "resuming" if has_begun else "next_request"
            self.report.notices.append(requests.remark(line, request=name_of(requests, request)))
        self.report.notices += problems
        self.served.discard(request.number)
        return True

    async def _merged_into_twin(self, request: Request) -> Request | None:
        """Close a request that is only an open one asked for again, and give that one."""
        requests = self.requests
        if (twin := twins.twin_of(requests, request)) is None:
            return None
        if not twins.has_same_values(requests, request, twin):
            # While it still asks for values, it may yet turn out to be another.
            seen = await rehearse(requests, request, self.occasion, set())
            if not seen.goes_on_for_good and (seen.step is None or seen.step.kind in ("ask", "reply")):
                return None
        requests.close(request, "repeat")
        return twin

    def _return_to(self, twin: Request) -> None:
        requests, notices = self.requests, self.report.notices
        # An introduction of the request that has just been closed.
        if notices and notices[-1].step and notices[-1].step.name == "next_request":
            notices.pop()
        notices += [twins.say_under_way(requests, twin), *requests.bring_forward(twin)]
        self.served.discard(twin.number)

    async def _reach_step(self, request: Request, prompted: bool) -> bool:
        """False after a failure, which has been dealt with."""
        self.served.add(request.number)
        lifecycle.begin_serving(request)
        try:
            await Reaching(
                self.requests, request, self.occasion, self.consultation, prompted, self.report
            ).reach_step()
        except MessageWaiting:
            if self.requests.turn.message.kind != "say":
                schedule.run_at(request, self.requests.turn.now)
            raise
        except (Exception, Halt) as error:
            self.report.notices += recover(self.requests, request, error, prompted)
            return False
        return True

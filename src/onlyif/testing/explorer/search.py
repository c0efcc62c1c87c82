"""Looking for a story that breaks a promise, and shrinking it, with Hypothesis's stateful testing."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from onlyif.extras import naming_the_extra
from onlyif.testing.explorer.judge import Breach
from onlyif.testing.explorer.story import MOVES, Story

# Counts of stories, by what happened in them.
Tally = Counter[str]

BREACH = "BREACH"
MOVES_IN_A_STORY = 24
# A move comes with a number below this, which makes the move's own choices.
VARIATIONS = 120


def search(
    begin: Callable[[], Story], stories: int, seed: int, survey: bool = False, starts_willing: bool = False
) -> Tally:
    """Raises the shortest breach that it finds. A `survey` only counts each, and goes on.

    With `starts_willing`, most stories begin with a customer who goes all the way to an effect.
    """
    # Importing Hypothesis is slow, and most tests do not explore.
    with naming_the_extra():
        import hypothesis
        from hypothesis import stateful, strategies

    tally, breaches = Tally(), list[Breach]()
    weighted = [name for name, weight in MOVES.items() for _ in range(weight)]
    settings = hypothesis.settings(
        max_examples=stories,
        stateful_step_count=MOVES_IN_A_STORY,
        deadline=None,
        database=None,
        derandomize=False,
        report_multiple_bugs=False,
        verbosity=hypothesis.Verbosity.quiet,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
    )

    def run(loop: asyncio.Runner) -> None:
        class Machine(stateful.RuleBasedStateMachine):
            def __init__(self) -> None:
                super().__init__()
                self.story, self.is_over = begin(), False

            @stateful.rule(move=strategies.sampled_from(weighted), n=strategies.integers(0, VARIATIONS - 1))
            def play(self, move: str, n: int) -> None:
                self._judged(lambda: loop.run(self.story.play(move, n)))

            def teardown(self) -> None:
                self._judged(lambda: tally.update(loop.run(self.story.end())))

            def _judged(self, work: Callable[[], None]) -> None:
                if self.is_over:
                    return
                self.is_over = True
                try:
                    with _reported(self.story):
                        work()
                    self.is_over = False
                except Breach as breach:
                    breaches.append(breach)
                    tally.update(["stories", f"{BREACH} {breach.promise}: {breach.what}"])
                    if not survey:
                        raise

        class Willing(Machine):
            @stateful.initialize(n=strategies.integers(0, VARIATIONS - 1))
            def start(self, n: int) -> None:
                if n % 4 != 3:
                    self._judged(lambda: loop.run(self.story.play("see_it_through", n)))

        machine = hypothesis.seed(seed)(Willing if starts_willing else Machine)
        try:
            stateful.run_state_machine_as_test(machine, settings=settings)
        except (Breach, hypothesis.errors.Flaky):
            if not breaches:
                raise
            raise min(reversed(breaches), key=lambda breach: str(breach).count("\n")) from None

    _with_own_loop(run)
    return tally


def replay(begin: Callable[[], Story], moves: str) -> Tally:
    """`moves` is a story as a breach gives it, such as "go_on:0 never_mind:3"."""
    story, tally = begin(), Tally()

    def run(loop: asyncio.Runner) -> None:
        with _reported(story):
            for move in moves.split():
                name, _, number = move.partition(":")
                if name not in MOVES or not number.isdecimal():
                    raise ValueError(f"{move!r} is not a move. Copy the story as the breach gave it.")
                loop.run(story.play(name, int(number)))
            tally.update(loop.run(story.end()))

    _with_own_loop(run)
    return tally


@contextmanager
def _reported(story: Story) -> Iterator[None]:
    """A breach gets its story. A failed `assert` in a fake is a breach too."""
    try:
        yield
    except AssertionError as error:
        promise, what = (error.promise, error.what) if isinstance(error, Breach) else ("A fake", str(error))
        raise Breach(promise, what, story.written()) from None


def _with_own_loop(work: Callable[[asyncio.Runner], None]) -> None:
    """In a thread if the caller's own event loop is running, as it is in an async test."""

    def run() -> None:
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as loop:
            work(loop)

    if asyncio._get_running_loop() is None:
        return run()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(run).result()

"""How long a newcomer waits: for `--help`, for a first reply, and for each `say` after it."""

from statistics import median

from benchmarks.commands.process import run
from benchmarks.dialogues import TURNS
from benchmarks.peers import Figures
from benchmarks.rig import Child, empty_home, use_model, worker
from benchmarks.scale import caller


def startup(quick: bool) -> Figures:
    """A first reply starts the server and a worker too. The server's program is already on disk."""
    times, text = 1 if quick else 5, TURNS[0].text

    def first_reply(url: str | None) -> float:
        with empty_home():
            if url:
                use_model(url)
            return run("say", "returns", "first", text, shows="photo")

    with Child("benchmarks.model:serve") as model:
        url = model.call("url")
        figures = {
            "help_seconds": median(run("--help", shows="say") for _ in range(2 * times + 1)),
            "first_reply_seconds": median(first_reply(url) for _ in range(min(times, 3))),
            "first_reply_no_model_seconds": median(first_reply(None) for _ in range(min(times, 3))),
        }
    with caller() as (loop, _, driver), worker():
        loop.run(driver.play([TURNS]))
        figures["say_seconds"] = median(
            run("say", "returns", f"s{n}", text, shows="photo") for n in range(times)
        )
    return figures

"""A prompt: one model call, with one template, typed input and output, and its own budgets."""

import copy
import hashlib
import sys
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ValidationError

from onlyif import limits
from onlyif.errors import DefinitionError, faults_of
from onlyif.flow import context
from onlyif.flow.calls import Call, CallFailed, Outcome, PromptArgs, Repair, Result, dump, jsonable
from onlyif.settings import Settings

In = TypeVar("In", bound=BaseModel)
Out = TypeVar("Out", bound=BaseModel)
Effort = Literal["low", "medium", "high", "xhigh", "max"]

# Inside `refine`, whose budget is then the only one: the number of the repair being made, or 0.
refinement: ContextVar[int | None] = ContextVar("onlyif_refinement", default=None)


@dataclass(frozen=True)
class Failed:
    """What `Prompt.attempt` gives in place of an output."""

    outcome: Outcome
    cause: str


def locate(file: str | Path, near: Path, owner: str) -> Path:
    """A file named from the folder of the module that declares it, or from a folder above that."""
    for folder in near.resolve().parents:
        if (folder / file).is_file():
            return folder / file
    raise DefinitionError(
        f"{owner} needs the file {file}, which is not beside or above {near.name}. Create it."
    )


def version_of(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:12]


class Prompt(Generic[In, Out]):
    """`await prompt(Input(...))` gives an `Output`, in a flow or in any Temporal workflow.

    `attempts` bounds Temporal's retries of a call that failed, each limited to `timeout` seconds.
    `repairs` bounds new calls after a reply that arrived but is invalid. Neither uses up the other.
    `engine` marks the engine's own prompts, whose model, timeout and template an application can set.
    """

    def __init__(
        self,
        name: str,
        input: type[In],
        output: type[Out],
        *,
        template: str | Path | None = None,
        model: str | None = None,
        effort: Effort | None = None,
        max_tokens: int = 8_000,
        timeout: float = 60,
        attempts: int = 3,
        repairs: int = 1,
        engine: bool = False,
    ) -> None:
        if attempts < 1 or repairs < 0 or timeout <= 0 or max_tokens < 1:
            raise DefinitionError(f"The prompt {name} needs a positive timeout, attempts and max_tokens.")
        self.name, self.input, self.output = name, input, output
        self.model, self.effort, self.max_tokens = model, effort, max_tokens
        self.timeout, self.attempts, self.repairs, self.engine = timeout, attempts, repairs, engine
        self._template = template or f"prompts/{name}.md"
        self._declared_in = Path(sys._getframe(1).f_code.co_filename)

    @cached_property
    def path(self) -> Path:
        return locate(self._template, self._declared_in, f"The prompt {self.name}")

    @cached_property
    def source(self) -> str:
        return read_text(self.path)

    @cached_property
    def version(self) -> str:
        return version_of(self.source)

    def model_under(self, settings: Settings) -> str:
        return self.model or (settings.engine_model if self.engine else settings.model)

    def timeout_under(self, settings: Settings, args: PromptArgs) -> float:
        return self._stretched(settings.engine_timeout if self.engine else None, args)

    def _stretched(self, timeout: float | None, args: PromptArgs) -> float:
        """A reply that may be four times as long gets four times as long to arrive."""
        return (timeout or self.timeout) * max(1, (args.max_tokens or 0) / self.max_tokens)

    def call(self, args: PromptArgs) -> Call:
        number = args.repair.number if args.repair else args.refinement
        summary = f"repair {number}" if number else ""
        if args.max_tokens:
            summary = f"{summary} with the limit raised to {args.max_tokens:,} tokens".strip()
        return Call(
            kind="prompt",
            name=self.name,
            args=dump(args),
            # The worker that takes the call enforces ONLYIF_ENGINE_TIMEOUT, so leave room for any value.
            timeout=self._stretched(limits.ENGINE_TIMEOUT if self.engine else None, args),
            attempts=self.attempts,
            summary=summary,
        )

    async def __call__(self, input: In) -> Out:
        if not isinstance(input, self.input):
            raise DefinitionError(f"The prompt {self.name} takes a {self.input.__name__}. Pass it one.")
        args = PromptArgs(input=jsonable(input), refinement=refinement.get() or 0)
        repairs, stale = 0, False
        while True:
            result = await context.perform(self.call(args))
            limit = args.max_tokens or self.max_tokens
            if result.outcome == "ok":
                try:
                    return self.output.model_validate(result.value, by_name=True)
                except ValidationError as error:
                    # The recorded reply may come from before a release that changed the output's type.
                    if stale:
                        raise CallFailed(
                            self.name, Result(outcome="invalid", faults=faults_of(error))
                        ) from None
                    stale = True
            elif result.outcome == "truncated" and not result.permanent and limit < limits.OUTPUT_TOKENS:
                args = args.model_copy(update={"max_tokens": min(limit * 4, limits.OUTPUT_TOKENS)})
            elif result.outcome == "invalid" and repairs < self.repairs and refinement.get() is None:
                repairs += 1
                repair = Repair(number=repairs, reply=result.value or "", faults=result.faults)
                args = args.model_copy(update={"repair": repair})
            else:
                raise CallFailed(self.name, result)

    async def attempt(self, input: In) -> Out | Failed:
        """The same call, for a flow that routes on a refusal or failure itself."""
        try:
            return await self(input)
        except CallFailed as error:
            return Failed(error.result.outcome, str(error))


def folders_of(fn: Callable[..., Any]) -> Sequence[Path]:
    """From a flow's own folder up to the one that its package is imported from, and no further."""
    return Path(fn.__code__.co_filename).resolve().parents[: fn.__module__.count(".") + 1]


def with_own_templates(
    prompts: dict[str, "AnyPrompt"], flows: Iterable[Callable[..., Any]]
) -> dict[str, "AnyPrompt"]:
    """The prompts, with each of the engine's reading `prompts/NAME.md` if the application has that file."""
    folders = [folder for fn in flows for folder in folders_of(fn)]
    taken = {Path(prompt._template).name for prompt in prompts.values() if not prompt.engine}
    replaced = {}
    for name, prompt in prompts.items():
        files = (folder / "prompts" / f"{name}.md" for folder in folders)
        if prompt.engine and f"{name}.md" not in taken and (file := next(filter(Path.is_file, files), None)):
            replaced[name] = own = copy.copy(prompt)
            own.path = file
            for cached in ("source", "version"):
                vars(own).pop(cached, None)
    return prompts | replaced


def read_text(path: Path) -> str:
    """A template or knowledge file. Its text and hash do not depend on line ends or a byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise DefinitionError(f"{path} is not UTF-8. Save it as UTF-8.") from None


AnyPrompt = Prompt[Any, Any]

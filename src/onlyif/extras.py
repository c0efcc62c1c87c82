"""Turns the failed import of an optional package into an error that names the extra which has it."""

from collections.abc import Iterator
from contextlib import contextmanager

from onlyif.errors import Unavailable

# By extra in pyproject.toml, the top-level modules that the library imports from it.
# Channels and knowledge pages are not here: they report a missing package, and let the rest run.
MODULES = {
    "serve": ("fastapi", "starlette", "uvicorn", "pygraphviz"),
    "test": ("pytest", "pytest_asyncio", "hypothesis"),
    "models": ("pydantic_ai",),
}


class MissingExtra(Unavailable, ImportError):
    """An optional package is not installed."""


@contextmanager
def naming_the_extra() -> Iterator[None]:
    """Put this around the import of anything that only an extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        for extra, modules in MODULES.items():
            if module in modules:
                raise MissingExtra(
                    f"This needs {module}, from the extra `{extra}`. Run `pip install 'onlyif[{extra}]'`."
                ) from None
        raise

"""Says which extra has an optional package that is missing, and how to install it."""

from collections.abc import Iterator
from contextlib import contextmanager

from onlyif.errors import Unavailable

# By extra in pyproject.toml, the top-level modules that the library imports from it.
# Channels and knowledge pages are not here: they report `how_to_install`, and let the rest run.
MODULES = {
    "serve": ("fastapi", "starlette", "uvicorn", "pygraphviz"),
    "test": ("pytest", "pytest_asyncio", "hypothesis"),
    "models": ("pydantic_ai",),
}


class MissingExtra(Unavailable, ImportError):
    """An optional package is not installed."""


def how_to_install(extra: str) -> str:
    return f"Run `pip install 'onlyif[{extra}]'`"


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
                    f"This needs {module}, from the extra `{extra}`. {how_to_install(extra)}."
                ) from None
        raise

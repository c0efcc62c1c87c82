"""LLM conversations and jobs on Temporal, with the business rules in code."""

from importlib.util import find_spec as _find_spec

import lazy_loader

from onlyif.extras import naming_the_extra as _naming_the_extra

# The public names are listed in __init__.pyi. They load on first use, which keeps commands quick to start.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = _naming_the_extra()(__getattr__)

# `from onlyif import *` loads every name in `__all__`, and `asgi` needs the extra `serve`.
if not all(map(_find_spec, ("fastapi", "uvicorn"))):
    __all__ = [name for name in __all__ if name != "asgi"]

"""LLM conversations and jobs on Temporal, with the business rules in code."""

import lazy_loader

from onlyif.extras import naming_the_extra as _naming_the_extra

# The public names are listed in __init__.pyi. They load on first use, which keeps commands quick to start.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = _naming_the_extra()(__getattr__)

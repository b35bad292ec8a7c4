"""The trial table: reading, checking, describing and writing it."""

import lazy_loader

# Loaded on first use, so that the command line can list the reading options without importing pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

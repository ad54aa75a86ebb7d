"""Find and repair defects in the tokenizers of Hugging Face Hub repos.

`__init__.pyi` lists the public API, and docs/python.md describes it. Each name is imported on
first use, so that the command starts quickly.
"""

import logging

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

logging.getLogger(__name__).addHandler(logging.NullHandler())

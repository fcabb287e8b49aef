"""Libraries that are imported only on use."""

import importlib
from typing import Any


def extra(module: str, package: str) -> Any:
    """The module, or an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        message = f"This part of msjax needs {package}. Install it with `pip install {package}`."
        raise ModuleNotFoundError(message, name=error.name) from error

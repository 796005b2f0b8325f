"""The methods of inference, a file each. `base.py` has the protocol through which they answer."""

from __future__ import annotations

import importlib
import pkgutil

from sepset.methods.base import METHODS, Method


def all_methods() -> dict[str, type[Method]]:
    """Every method by its name on the command line, with the default first."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return dict(sorted(METHODS.items(), key=lambda pair: (not pair[1].always_exact, pair[0])))

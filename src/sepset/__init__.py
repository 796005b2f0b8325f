"""Fast, exact inference in Bayesian networks and other discrete graphical models."""

import lazy_loader

__version__ = "0.2.0"

# Each name in __init__.pyi is imported on first use, since some of them load large libraries.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("nn")  # It needs an extra, so `import *` and `help` must leave it alone.


def __dir__() -> list[str]:
    return __all__

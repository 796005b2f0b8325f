"""What the kernels may assume of the processor. NumPy is asked, so that plain Python can know it without Numba."""

from __future__ import annotations

import os

import numpy as np


def _features() -> set[str]:
    """The instruction sets, under NumPy's names or LLVM's. Numba's settings can choose fewer than the processor has."""
    if (chosen := os.environ.get("NUMBA_CPU_FEATURES")) is not None:
        return {name[1:].upper() for name in chosen.split(",") if name.startswith("+")}
    if os.environ.get("NUMBA_CPU_NAME", "").lower() == "generic" or os.environ.get("NUMBA_ENABLE_AVX") == "0":
        return set()
    listed = np.show_config("dicts").get("SIMD Extensions", {})
    return {*listed.get("baseline", ()), *listed.get("found", ())}


_FEATURES = _features()

# The floats in a vector register.
LANES = 8 if _FEATURES & {"AVX512F", "X86_V4"} else 4 if _FEATURES & {"AVX2", "X86_V3"} else 2
# Whether one instruction gives x * y + z with a single rounding.
FUSES = bool(_FEATURES & {"FMA", "FMA3", "X86_V3", "ASIMD"})

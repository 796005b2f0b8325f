"""Ways for the tests to call the kernels, each with a check of its own."""

import copy
import time
from functools import cache

import numpy as np

from sepset.precompile import every_job
from sepset.runtime import plain
from sepset.runtime.jit import Kernel


@cache
def precompiled():
    return set(every_job())


def only_precompiled(kernel, arguments):
    """Runs machine code, which `sepset compile` must know of."""
    signature = kernel.machine_code.signature(arguments)
    assert (kernel, signature) in precompiled(), f"the tour never calls {kernel.source.name} with {signature}"
    return kernel.run_compiled(arguments)


def assert_same(a, b, where):
    assert type(a) is type(b), where
    if isinstance(a, tuple):
        for i, pair in enumerate(zip(a, b, strict=True)):
            assert_same(*pair, f"{where}[{i}]")
    else:
        np.testing.assert_array_equal(a, b, where, strict=True)


class BothTiers:
    """Runs each call as Python and as machine code, and holds them to the same bits, until its seconds are spent."""

    def __init__(self, seconds, each=1.0):
        self.left, self.each, self.compared = seconds, each, set()

    def __call__(self, kernel, arguments):
        signature = kernel.machine_code.signature(arguments)
        machine_code = kernel.machine_code.built(signature)
        began = time.perf_counter()
        try:
            if self.left > 0:
                ours = copy.deepcopy(arguments)
                theirs = copy.deepcopy(ours)  # Other threads may be changing the real ones.
                result = kernel.attempt_plain(ours, lambda seconds: seconds < self.each)
                assert_same(result, machine_code(*theirs), kernel.source.name)
                for name, *pair in zip(kernel.source.function.__annotations__, ours, theirs):
                    if name not in ("work", "scratch"):  # Machine code may keep those in registers.
                        assert_same(*pair, f"{name} of {kernel.source.name}")
                self.compared.add((kernel, signature))
        except plain.GivenUp as error:
            assert error.__cause__ is None
        self.left -= time.perf_counter() - began
        return machine_code(*arguments)


PLAIN, COMPILED = Kernel.run_plain, only_precompiled

"""sepset beside its peers. Run `python -m benchmarks --help`."""

import os

# But for `startup`, the figures are those of a process that has its machine code.
os.environ["SEPSET_COMPILE"] = "always"

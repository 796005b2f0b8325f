"""The library's messages name Python's arguments. Here they are reworded to name the command's options."""

from __future__ import annotations

import re

_TEXT = r"'(?:[^'\\]|\\.)*'" r'|"(?:[^"\\]|\\.)*"'
_REWORDINGS = {
    rf"(ignore|hidden)=\[({_TEXT})\]": r"--\1 \2",
    rf"states=\{{({_TEXT}): \[\.\.\.\]\}}": r"--states \1=A,B,...",
    rf"faults=\{{({_TEXT}): \[\.\.\.\]\}}": r"--fault \1=STATE",
    r"use decide, and to ask about the strategy's outcomes, save its to_bayesnet\(\)": (
        "use `sepset decide`, whose -o saves the network of the best strategy"
    ),
    r"use track for a sequence, or unroll it to a BayesNet": "use `sepset track`, or `sepset convert --unroll`",
    r"from `sepset decide -o` or to_bayesnet\(\)": "from `sepset decide -o`",
    r"or you can save it unrolled": "or you can use `sepset convert --unroll`",
    r"unroll the dynamic network": "unroll the dynamic network with `sepset convert --unroll`",
    r"use infer for": "use `sepset query` for",
    r"use it as evidence": "use it as evidence, with -e",
    r"use replace to change it": "change it in the file",
    r"use fit\(cases, model, bins=4\)": "use `sepset fit --structure MODEL --bins 4`",
    r"use a BayesNet, or find some for its samples with learn_structure": "leave out --structure, to learn some",
    rf"declare its Intervals, with states=\{{({_TEXT}): Intervals\(\[\.\.\.\]\)\}}": (
        r"declare its intervals, with --states \1='<10,10-20,>=20'"
    ),
    r"LoopyBP gives": "--method loopy-bp gives",
    r'(search|score)="([\w-]+)"': r"--\1 \2",
    r"sample_size": "--sample-size",
    r"pass recall=False": "pass --no-recall to `sepset decide`",
    r"name some candidates": "name some with --candidates",
    r"save the strategy's network": "save the strategy with -o",
    r"name the faults": "name the faults with --fault",
    r"sheet=\.\.\.": "--sheet",
    r"reasons=True needs a table with named columns, and": "--reasons needs",
    r'errors="(\w+)"': r"--errors \1",
    r"header=(\d+)": r"--header \1",
    r"decimal=('[.,]')": r"--decimal \1",
    r"multiline=True": "--multiline",
    r"separator=\.\.\.": "--separator",
    r'proposal="([\w-]+)"': r"--proposal \1",
    r"Anytime\(seconds=\.\.\.\)": "--seconds",
    r"Exact\(max_seconds=math\.inf\)": "--max-seconds inf",
    r"max_(memory|seconds|iter|parents)": r"--max-\1",
}


def for_command(message: str) -> str:
    """What is in quotes is the user's own text, and stays as it is; so does part of a path."""
    from sepset.cli.methods import METHODS

    rewordings = _REWORDINGS | {f"(?<=use ){kind.__name__}": f"--method {name}" for name, kind in METHODS.items()}
    rewordings |= {kind.__name__: name for name, kind in METHODS.items()}

    def reworded(found: re.Match[str]) -> str:
        for pattern, option in rewordings.items():
            if own := re.compile(pattern).match(message, found.start(), found.end()):
                return own.expand(option)
        return found[0]

    return re.sub(rf"(?<![\w/\\.-])(?:{_TEXT}|(?:{'|'.join(rewordings)})(?![\w/\\-]|\.\w))", reworded, message)

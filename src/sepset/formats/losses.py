"""What a model file holds beside the model, and which of that a conversion leaves behind."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sepset.formats import NAMELESS
from sepset.formats.properties import KEYS
from sepset.formats.source import Source
from sepset.formats.spelling import unspoken_intervals
from sepset.model.data import ModelData
from sepset.model.notes import known

_OURS = "|".join(sorted(KEYS))
_NET_FIELDS = f"states|data|label|HR_Desc|diagnosistype|subtype|state_values|model_data|experience|fading|{_OURS}"
_NOTES = ("positions", "titles", "descriptions", "diagnostic roles", "costs")
_WITH_NOTES = ("bif", "xmlbif", "net", "xdsl", "dne", "json")
_SUMS = "weighted sums of utilities (their weights are multiplied in)"
_XML_COMMENT = r"<!--"
_XMLBIF = {
    "positions": r"<property>\s*position",
    "properties": rf"<property>\s*+(?!(?:{_OURS})\b|<)\S",
    "comments": _XML_COMMENT,
}
_BIF = {
    "positions": r'\bproperty\s+"?position|\bposition\s*[=:]',
    "titles": r'\bname\s*[=:]\s*"',
    "properties": rf'\bproperty\s++(?!"?(?:{_OURS})\b)',
    "comments": r"(?<!:)//|/\*",
}
_PATTERNS = {
    "xdsl": {
        "positions": r"<position>",
        "titles": r"<name>|<state [^>]*\blabel=",
        "colours and fonts": r"<(?:interior|outline|font)\b",
        "submodels": r"<submodel\b",
        "text boxes": r"<textbox\b",
        "diagnostic roles": r'\b(?:diagtype|fault|ranked|mandatory)="',
        "costs": r"<(?:observation)?cost\b",
        "saved cases": r"<cases\b",
        _SUMS: r"<maux?\b",
        "properties": r"<(?:property|documentation)\b(?! id=.(?:sepset_|unit\b))",
        "descriptions": r"<comment\b",
        "comments on arcs, tables and the network": r"<(?:arc|state|def)comment\b|<genie[^>]*+>\s*+<comment",
        "comments": _XML_COMMENT,
    },
    "net": {
        "positions": r"\bposition\s*=",
        "titles": r'\blabel\s*=\s*"[^"]',
        "numeric values of states": r"\bsubtype\s*=\s*number",
        "expressions": r"\bmodel_data\s*=",
        "experience and fading tables": r"\b(?:experience|fading)\s*=",
        "properties": rf"[{{;]\s*+(?!(?:{_NET_FIELDS})\b)\w+\s*=",
        "comments": r"^\s*%",
    },
    "dne": {
        "positions": r"\bcenter\s*=",
        "titles": r"\b(?:state)?titles?\s*=",
        "descriptions": r"\bcomment\s*=",
        "colours and fonts": r"\b(?:color|\w*font)\s*=",
        "numeric values of states": r"\bdiscrete\s*=\s*TRUE;[^{}]{0,2000}?\blevels\s*=",
        "equations": r"\bequation\s*=",
        "experience and fading tables": r"\b(?:numcases|fading)\s*=",
        "saved findings": r"\b(?:evidence|likelihood)\s*=",
        "constants and captions": r"\bkind\s*=\s*(?:constant|assume)",
        "node sets": r"\bnodes\s*=",
        "properties": r"\buser\s+(?!sepset\b)\w+\s*\{",
    },
    "xmlbif": _XMLBIF,
    "bif": _BIF,
    "dsc": _BIF,
    "uai": {"comments": "#"},
    "fg": {"comments": "#"},
}


def left_behind(source: Source, format: str, model: ModelData, target: str) -> list[str]:
    """The kinds of thing that a file has, and that its model loses when it is saved in the target format."""
    format = "xmlbif" if format == "bif" and source.is_markup else format
    patterns = _PATTERNS.get(format, {})
    kinds = [
        kind for kind, pattern in patterns.items() if re.search(pattern, source.text, re.IGNORECASE | re.MULTILINE)
    ]
    if target not in _WITH_NOTES and any(
        unspoken_intervals(own, [*map(str, own.labels)] * (target == "dsc"), target) for own in model.states
    ):
        kinds.append("intervals")
    if format == "dsc":
        return kinds
    if model.unparsed and format == "json":
        kinds.append(f"what it kept of a {model.unparsed.format} file")
    if target not in _WITH_NOTES:
        return kinds + ["notes"] * (not set(kinds) & set(_NOTES) and any(map(known, model.notes.values())))
    whole = target in ("json", model.unparsed.format if model.unparsed else format)
    return [kind for kind in kinds if kind in ("comments", _SUMS) or not (whole or kind in _NOTES)]


def losses(model: ModelData, name: str, format: str, original: tuple[Source, str] | None) -> Iterator[str]:
    """Remarks on saving a model under this name. `original` is any file that it came from, with its format."""
    if original and (kinds := left_behind(*original, model, format)):
        yield f"{name} lacks these parts of {original[0].name}: {', '.join(kinds)}"
    if format not in ("xdsl", "json") and (noisy := sum(node.full_size > 0 for node in model.compact.values())):
        yield f"{format} has no noisy nodes, so {noisy} of them became full tables"
    if format in NAMELESS:
        yield f"{format} holds no names, so variables and states are numbered from 0 in the model's order"

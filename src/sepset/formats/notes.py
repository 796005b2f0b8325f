"""What a model file holds beside the model, which a conversion leaves behind."""

from __future__ import annotations

import re

from sepset.formats.source import Source

_XML_COMMENT = r"<!--"
_XMLBIF = {
    "positions": r"<property>\s*position",
    "properties": r"<property>\s*(?!position|<)\S",
    "comments": _XML_COMMENT,
}
_BIF = {
    "positions": r'\bproperty\s+"?position|\bposition\s*[=:]',
    "titles": r'\bname\s*[=:]\s*"',
    "properties": r'\bproperty\s++(?!"?position)',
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
        "properties": r"<(?:property|documentation)\b",
        "comments": rf"<(?:arc|state)?comment\b|{_XML_COMMENT}",
    },
    "net": {
        "positions": r"\bposition\s*=",
        "titles": r'\blabel\s*=\s*"[^"]',
        "numeric values of states": r"\bstate_values\s*=",
        "expressions": r"\bmodel_data\s*=",
        "experience and fading tables": r"\b(?:experience|fading)\s*=",
        "properties": r"[{;]\s*+(?!(?:states|data|position|label|state_values|model_data|experience|fading)\b)\w+\s*=",
        "comments": r"^\s*%",
    },
    "xmlbif": _XMLBIF,
    "bif": _BIF,
    "dsc": _BIF,
    "uai": {"comments": "#"},
    "fg": {"comments": "#"},
}


def notes_in(source: Source, format: str) -> list[str]:
    """The kinds of note that the file has."""
    patterns = _XMLBIF if format == "bif" and source.is_markup else _PATTERNS.get(format, {})
    return [kind for kind, pattern in patterns.items() if re.search(pattern, source.text, re.IGNORECASE | re.MULTILINE)]

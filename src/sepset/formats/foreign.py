"""Other tools' formats that sepset does not read, with what to export instead."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sepset.errors import InputError

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_UNBBAYES = "UnBBayes's own format", "In UnBBayes, save the network as .net"
_OPENMARKOV = "OpenMarkov's ProbModelXML", "In OpenMarkov, save the network as XMLBIF or in Hugin's format, .net"
_FORMATS = {
    "neta": ("Netica's binary format", "In Netica, save the network as a text file, .dne"),
    "pgmx": _OPENMARKOV,
    "cmpx": ("AgenaRisk's format", "Export its tables from AgenaRisk, and save the network as .net, .xdsl or .dne"),
    "dsl": ("GeNIe's old format", "In GeNIe, save the network as .xdsl"),
    "hkb": ("Hugin's binary format", "In Hugin, save the network as .net"),
    "xbl": ("BayesiaLab's format", "In BayesiaLab, export the network as .net, .bif or .dne"),
    "ubf": _UNBBAYES,
}


def _refusal(name: str, what: str, advice: str) -> InputError:
    return InputError(f"{name} is in {what}, which sepset does not read. {advice}")


def refuse_ending(name: str, ending: str) -> None:
    if ending in _FORMATS:
        raise _refusal(name, *_FORMATS[ending])


def refuse_root(name: str, root: Element) -> None:
    """Several formats end in .xml. The root's tag is in lower case."""
    tag = root.tag.rpartition(":")[2]
    if tag == "probmodelxml":
        raise _refusal(name, *_OPENMARKOV)
    if tag == "smile":
        raise InputError(f"{name} is in GeNIe's format: end its name in .xdsl")
    if tag in ("xbif", "xmlbif") or any(child.tag.endswith("header") for child in root):
        raise _refusal(name, *_UNBBAYES)

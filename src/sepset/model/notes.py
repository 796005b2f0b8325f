"""What people record about a variable beside its numbers, and what else a model's file held."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, NamedTuple

from sepset.errors import InputError
from sepset.model.labels import Labels, one_or_many
from sepset.typing import Label

ROLES = ("fault", "observation", "auxiliary")
_FARTHEST = 1e9  # from the origin, so that a position fits the integers of any format


@dataclass(frozen=True)
class Notes:
    """What is known of a variable beside its numbers, as `model.notes[variable]` gives it.

    Whatever is unknown is None, or empty. `model.annotate` sets the fields.

    Attributes
    ----------
    title : str or None
        Its name for people. Pictures show it, and evidence and columns may use it.
    text : str or None
        A longer description.
    position : tuple of float or None
        The x and y of its centre in a picture, in pixels, with y growing downwards.
    unit : str or None
        Such as "mm Hg".
    role : {"fault", "observation", "auxiliary"} or None
        Its part in a diagnosis.
    cost : float or None
        Of observing it.
    state_titles : dict
        From a state's label to its name for people.
    faults : tuple
        The states in which a fault is present.

    Examples
    --------
    >>> import sepset
    >>> sepset.example("asia").annotate("xray", title="Chest X-ray", cost=40).notes["xray"]
    Notes(title='Chest X-ray', cost=40.0)
    """

    title: str | None = None
    text: str | None = None
    position: tuple[float, float] | None = None
    unit: str | None = None
    role: str | None = None
    cost: float | None = None
    state_titles: dict[Label, str] = field(default_factory=dict, hash=False)
    faults: tuple[Label, ...] = ()

    def __repr__(self) -> str:
        return f"Notes({', '.join(f'{name}={value!r}' for name, value in known(self).items())})"


FIELDS = tuple(each.name for each in fields(Notes))
NO_NOTES = Notes()


class UnparsedNode(NamedTuple):
    """What a file held about one variable that sepset has no use for."""

    id: str
    states: Mapping[Label, str]  # the id that each label had there
    parts: tuple[Any, ...]  # text, or objects that `str` turns into it
    same_states: bool = True  # If an edit has changed these, the parts that described them no longer hold.
    same_table: bool = True


class Unparsed(NamedTuple):
    """The rest of a model's file, which goes back in when the model is saved in the same format."""

    format: str
    parts: tuple[Any, ...]
    nodes: Mapping[int, UnparsedNode]


def known(notes: Notes) -> dict[str, Any]:
    """The fields that are set."""
    return {name: value for name, value in vars(notes).items() if value or value == 0}


def amended(notes: Notes, changes: Mapping[str, Any], variable: Label, states: Labels) -> Notes:
    """The notes with a user's changes, once they are checked. None clears a field."""
    checked = {}
    for name, value in changes.items():
        if name not in FIELDS:
            raise InputError(f"a variable has no note {name!r}; the notes are {', '.join(FIELDS)}")
        checked[name] = getattr(NO_NOTES, name) if value is None else checked_note(name, value, variable, states)
    return replace(notes, **checked)


def checked_note(name: str, value: Any, variable: Label, states: Labels) -> Any:
    rule = "text"
    if name == "position":
        point, rule = tuple(value) if isinstance(value, Iterable) else (), "two numbers, x and y"
        if len(point) == 2 and all(_is_number(x) and abs(x) <= _FARTHEST for x in point):
            return float(point[0]), float(point[1])
    elif name == "cost":
        rule = "a finite number that is not negative"
        if _is_number(value) and 0 <= value < 1e308:
            return float(value)
    elif name == "role":
        rule = "'fault', 'observation' or 'auxiliary'"
        if isinstance(value, str) and value.lower() in ROLES:
            return value.lower()
    elif name == "faults":
        chosen = {states.state(label, variable) for label in one_or_many(value)}
        return tuple(states.labels[state] for state in sorted(chosen))
    elif name == "state_titles":
        rule = "a mapping from states to text, or a list with text for each state"
        if isinstance(value, list | tuple) and len(value) in (0, len(states)):
            value = dict(zip(states.labels, value))
        if hasattr(value, "items") and all(isinstance(title, str | None) for _, title in value.items()):
            titles = {states.state(label, variable): title for label, title in value.items()}
            return {states.labels[state]: title for state, title in sorted(titles.items()) if title}
    elif isinstance(value, str):
        return value or None
    raise InputError(f"the {name} of {variable!r} must be {rule}, not {value!r:.80}")


def _is_number(value: Any) -> bool:
    return isinstance(value, float | Real) and not isinstance(value, bool) and value == value


def relabelled(notes: Notes, labels: Mapping[Label, Label]) -> Notes:
    """The notes once each state has this new label. Those of any other state go, as does a title that was its label."""
    titles = {
        labels[old]: title
        for old, title in notes.state_titles.items()
        if old in labels and (labels[old] == old or title != str(old))
    }
    return replace(notes, state_titles=titles, faults=tuple(labels[old] for old in notes.faults if old in labels))

"""An HMM's tables as attributes that can be read, set and saved."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import Flags, Floats, shaped
from sepset.model.labels import Labels, as_labels, numbered
from sepset.options import check_count
from sepset.sequences.allowed import loaded_rule, read_transitions, saved_rule
from sepset.sequences.baum_welch import Tables
from sepset.sequences.emissions.base import Form
from sepset.sequences.emissions.forms import checked_form, described, emitter_of, settled, tables_of
from sepset.sequences.given import CHAIN, EMITTED, FOREIGN, distributions, frozen_among, measures, probabilities
from sepset.sequences.tagger import NotFitted, Tagger, label_array

_FIRST_FORMS = (Form("symbols"), Form("gaussian"))  # which files of version 1 hold
_OPTIONS_FOR = {
    "emission_": 'emissions="symbols" or "multinomial"',
    "symbols_": 'emissions="symbols"',
    "means_": 'emissions="gaussian"',
    "variances_": 'covariance="diagonal" or "spherical"',
    "covariances_": 'covariance="full" or "tied"',
    "rates_": 'emissions="poisson"',
    "weights_": "mixtures above 1",
}


class HMMTables(Tagger):
    """`_tables` is the whole model. `_given` has the tables that a user set, of which some may still be lacking."""

    _tables: Tables
    allowed_transitions: Any
    _later_options: ClassVar[dict[str, Any]] = {
        "covariance": "diagonal",
        "mixtures": 1,
        "min_variance": None,
        "allowed_transitions": None,
        "frozen": (),
    }

    def __getattr__(self, name: str) -> Any:
        if name in FOREIGN:
            raise AttributeError(_renamed(name))
        if name in CHAIN or name in EMITTED:
            tables = self._named()
            if name == "variances_" and "covariances_" in tables:
                tables[name] = tables["covariances_"].diagonal(0, -2, -1)
            elif name == "covariances_" and "variances_" in tables:
                tables[name] = tables["variances_"][..., None] * np.eye(tables["variances_"].shape[-1])
            if "symbols_" in tables and name in ("means_", "variances_", "covariances_", "rates_"):
                raise AttributeError(
                    f"this HMM has no {name}, since it took its observations for symbols; for whole numbers that"
                    " measure or count, pass emissions='gaussian' or 'poisson'"
                )
            if name in tables:  # A change in place would pass no check.
                return tables[name] if name == "symbols_" else shaped(tables[name], tables[name].shape)
        if name in ("stationary_", "n_parameters_"):
            self._check_fitted()
        raise AttributeError(f"this HMM has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in FOREIGN:
            raise InputError(_renamed(name))
        if name in CHAIN or name in EMITTED:
            self._give(name, value, self._form())
        else:
            super().__setattr__(name, value)

    def _chosen_form(self) -> Form:
        return checked_form(self.emissions, self.covariance, self.mixtures, self.min_variance)

    def _form(self) -> Form:
        """That of the whole model if there is one, since the options may have changed since."""
        if "_tables" in vars(self):
            return self._tables.emitter.form
        return settled(self._chosen_form(), self._named())

    def _named(self) -> dict[str, Any]:
        """The model's tables, or while some are lacking, those given so far."""
        return self._tables.named() if "_tables" in vars(self) else dict(vars(self).get("_given", {}))

    def _states(self) -> Labels:
        return Labels(tuple(self.classes_.tolist()))

    def _give(self, name: str, value: Any, form: Form) -> None:
        """Checks one table and puts it into effect. A fault leaves the model as it was."""
        if "classes_" not in vars(self) and self.n_states is None:
            raise InputError(f"give n_states before setting {name}")
        states = self._states() if "classes_" in vars(self) else numbered(check_count(self.n_states, "n_states"))
        if name in EMITTED and name not in tables_of(form):
            raise InputError(f"an HMM with {described(form)} has no {name} to set: that needs {_OPTIONS_FOR[name]}")
        tables, form, names = self._named(), settled(form, [name]), vars(self).get("_columns")
        columns = Labels(tuple(names)) if names else None
        if name in CHAIN:
            tables[name] = probabilities(name, value, states)
        elif name == "symbols_":
            tables[name] = as_labels(value, "the symbols")
        elif name == "weights_":
            tables[name] = distributions(name, value, states, numbered(form.mixtures))[0]
            if tables[name].shape[1] != form.mixtures:
                raise InputError(f"weights_ has {tables[name].shape[1]} columns, but mixtures is {form.mixtures}")
        elif form.emissions == "symbols":
            symbols = Labels(tables["symbols_"]) if "symbols_" in tables else None
            tables[name], symbols = distributions(name, value, states, symbols)
            tables["symbols_"] = (symbols or numbered(tables[name].shape[1])).labels
        elif name == "emission_":
            tables[name], columns = distributions(name, value, states, columns)
        else:
            tables[name], columns = measures(name, value, form, states, columns)
        emitter = emitter_of(form, tables)
        if emitter and "start_" in tables and "transition_" in tables:
            self._tables = Tables(tables["start_"], tables["transition_"], emitter)
        kept = {*vars(self).get("_given", ()), name, "symbols_"}
        self._given = {key: table for key, table in tables.items() if key in kept}
        self._columns, self.classes_ = list(columns.labels) if columns else None, label_array(states.labels)

    def _check_fitted(self) -> None:
        if "_tables" not in vars(self):
            given = f"; only {', '.join(self._given)} is set" if vars(self).get("_given") else ""
            raise NotFitted(f"this HMM is not fitted yet: call fit first, or set all of its tables{given}")

    def _allowed(self, labels: Any) -> Flags:
        allowed = read_transitions(self.allowed_transitions, labels)
        if not (leads_on := allowed.any(axis=1)).all():
            raise InputError(
                f"allowed_transitions lets no state follow {labels[leads_on.argmin()]!r}; a last one must follow itself"
            )
        return allowed

    def _frozen(self) -> frozenset[str]:
        if type(self.frozen) is tuple and not self.frozen:
            return frozenset()
        return frozen_among(self.frozen, self._named(), tables_of(self._form()))

    @property
    def n_parameters_(self) -> int:
        """How many numbers training is free to choose. Frozen tables and forbidden transitions do not count."""
        self._check_fitted()
        k, frozen = len(self.classes_), self._frozen()
        counts = {"start_": k - 1, "transition_": int(self._allowed(self.classes_.tolist()).sum()) - k}
        return sum(n for name, n in (counts | self._tables.emitter.n_parameters()).items() if name not in frozen)

    @property
    def stationary_(self) -> Floats:
        """Each state's share of the time in the long run. If that depends on the first state, it is from `start_`."""
        self._check_fitted()
        # Pausing half the time has the same limit and no period. Squaring subtracts nothing, so it keeps every digit.
        power = (self._tables.transition + np.eye(len(self.classes_))) / 2
        for _ in range(1100):
            before, power = power, power @ power
            power /= power.sum(axis=1, keepdims=True)
            if np.allclose(power, before, rtol=1e-10, atol=0):
                break
        return np.asarray(self._tables.start @ power)

    def _document(self) -> dict[str, Any]:
        document = {name.rstrip("_"): table for name, table in self._named().items()}
        for name in ("columns", "given"):
            document |= {name: list(found)} if (found := vars(self).get(f"_{name}")) else {}
        form, options = self._form(), self._options()
        if "allowed_transitions" in options:
            rule = saved_rule(self.allowed_transitions, "allowed_transitions", self.classes_.tolist())
            options["allowed_transitions"] = rule
        if "frozen" in options:
            options["frozen"] = sorted(name[:-1] for name in self._frozen() - {"symbols_"})
        if form in _FIRST_FORMS and not options.keys() & self._later_options:
            return document
        return document | {"version": 2, "options": options, "form": form._asdict()}

    def _restore(self, document: dict[str, Any]) -> None:
        form = checked_form(**document["form"]) if document["version"] > 1 else _FIRST_FORMS["emission" not in document]
        self.allowed_transitions = loaded_rule(self.allowed_transitions)
        for name in (*CHAIN, *reversed(tables_of(form))):
            self._give(name, document[name.rstrip("_")], form)
        self._check_fitted()
        self._columns = list(as_labels(document.get("columns", ()), "the columns")) or None
        self._given = {name: table for name, table in self._named().items() if name in document.get("given", ())}


def _renamed(name: str) -> str:
    return f"{name} is hmmlearn's name; here it is {FOREIGN[name]}"

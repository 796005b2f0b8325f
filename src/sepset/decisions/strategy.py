"""What `decide` returns: a policy for each decision, and the questions that can be put to them."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.engines.decisions.expectations import Expected, Sums
from sepset.engines.decisions.network import Network, Policy
from sepset.engines.decisions.search import following
from sepset.engines.decisions.solve import Solution, all_options, options_in
from sepset.errors import InputError, TooExpensive
from sepset.methods.engines import plan_cache
from sepset.methods.exact import GLANCE, Exact, engine_options
from sepset.model.arrays import Floats, Ints
from sepset.model.base import wrapped
from sepset.model.bayesnet import BayesNet
from sepset.model.data import NetworkData, per_model
from sepset.model.diagram import InfluenceDiagram, decisions_of, recalled, utilities_of
from sepset.model.evidence import Evidence, decode, encode
from sepset.model.nodes.assembly import assemble
from sepset.model.nodes.deterministic import one_hot
from sepset.query.inference import Inference
from sepset.tables.frames import categorical
from sepset.typing import Findings, Label

if TYPE_CHECKING:
    import pandas as pd

_MANY_DECISIONS = 16  # With fewer, a pass through the diagram for each policy costs little.


def network_for(data: NetworkData, evidence: Evidence) -> Network:
    decisions = {v: data.parents(v) for v in decisions_of(data)}
    utilities = {v: (data.parents(v), values) for v, values in utilities_of(data).items()}
    return Network(plan_cache(data).builder.packed, decisions, utilities, evidence)


@per_model
def _decisions(data: NetworkData) -> dict[int, None]:
    """Putting them in order goes through the whole diagram."""
    return dict.fromkeys(decisions_of(data))


def decision_in(data: NetworkData, name: Any) -> int:
    if (v := data.names.variable(name)) not in (decisions := _decisions(data)):
        raise InputError(f"{name!r} is not a decision; those are {[data.variables[v] for v in decisions]!r:.400}")
    return v


class Strategy:
    """A policy for each decision of an influence diagram, which `decide` returns.

    A policy depends only on what can matter: its situations are the joint states of those known variables.

    Examples
    --------
    >>> import sepset
    >>> strategy = sepset.decide(sepset.example("oil"))
    >>> strategy
    <Strategy with expected utility 22.5>
    >>> strategy.choose("drill", {"test": "yes", "result": "diffuse"})
    'no'
    """

    def __init__(self, diagram: InfluenceDiagram, evidence: Evidence, solution: Solution, method: Exact) -> None:
        self._diagram, self._evidence, self._solution, self._method = diagram, evidence, solution, method

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_root", "_options")}

    def __repr__(self) -> str:
        doubt = "" if self.optimal else f", not proven the best; none has over {self.upper_bound:.10g}"
        return f"<Strategy with expected utility {self.expected_utility:.10g}{doubt}>"

    @property
    def diagram(self) -> InfluenceDiagram:
        """The diagram that was given to `decide`."""
        return self._diagram

    @property
    def evidence(self) -> dict[Label, Any]:
        """The findings, with names and labels as the diagram spells them."""
        return decode(self._diagram.data, self._evidence)

    @property
    def expected_utility(self) -> float:
        """The mean of the total utility, given the evidence, if every decision follows its policy."""
        return self._solution.value

    @property
    def upper_bound(self) -> float:
        """No strategy has a higher expected utility."""
        return self._solution.bound

    @property
    def optimal(self) -> bool:
        """Whether it is proven that no strategy is better."""
        return self._solution.bound == self._solution.value

    @cached_property
    def _root(self) -> Network:
        return network_for(self._diagram.data, self._evidence)

    @cached_property
    def _options(self) -> dict[int, Expected]:
        if len(policies := self._solution.policies) >= _MANY_DECISIONS:
            with suppress(TooExpensive):  # One policy alone may still fit.
                return all_options(self._root, policies, self._sums())
        return {}

    def _sums(self) -> Sums:
        return Sums(engine_options(self._method))

    def _policy_of(self, v: int) -> Policy:
        fixed = self._evidence.hard.get(v)
        return self._solution.policies[v] if fixed is None else Policy((), np.array([fixed]))

    def choose(self, decision: Label, situation: Findings | None = None) -> Label:
        """Give the option to take.

        Parameters
        ----------
        decision : str or int
            The decision's name.
        situation : mapping, optional
            What is known when deciding: a label for each variable on which its policy depends, and any others.

        Returns
        -------
        str or int
            The option. Of several that are equally good, it is the first.

        Raises
        ------
        InputError
            If the situation lacks a variable that matters, or has one that is not known by then.
        ImpossibleEvidence
            If the situation cannot arise.

        Examples
        --------
        >>> import sepset
        >>> sepset.decide(sepset.example("oil")).choose("test")
        'yes'
        """
        data, before = self._diagram.data, self._evidence
        v, given = decision_in(data, decision), encode(data, situation)
        scope, choices = self._policy_of(v)
        for u in (
            u for u in given.variables if u not in given.hard or before.hard.get(u, given.hard[u]) != given.hard[u]
        ):
            fault = "is not what the evidence has" if u in given.hard else "must be one state"
            raise InputError(f"in the situation, {data.variables[u]!r} {fault}")
        if others := given.hard.keys() - {*data.parents(v), *scope, *before.hard}:
            for u in sorted(others - {*(recalled(data).get(v, ()) if data.recall else ())}):
                raise InputError(f"{data.variables[u]!r} is not known when {data.variables[v]!r} is decided")
        if lacking := [data.variables[u] for u in scope if u not in given.hard]:
            raise InputError(f"the choice of {data.variables[v]!r} depends on {lacking}, which the situation lacks")
        soft = {u: weights for u, weights in before.soft.items() if u not in given.hard or not weights[given.hard[u]]}
        inference = Inference(data, Evidence(before.hard | given.hard, soft), GLANCE)
        with suppress(TooExpensive):
            inference.marginals([])
        row = np.ravel_multi_index([given.hard[u] for u in scope], data.cards[list(scope)]) if scope else 0
        return data.states[v].labels[int(choices[row])]

    def policy(self, decision: Label) -> pd.DataFrame:
        """Give a decision's policy as a table.

        Parameters
        ----------
        decision : str or int
            The decision's name.

        Returns
        -------
        pandas.DataFrame
            A row for each situation that some choices could lead to, indexed by the variables that matter. The column
            `choice` has the option to take, and each option's column has the expected total utility of taking it.

        Raises
        ------
        InputError
            If there is no such decision.
        TooExpensive
            If the table would pass the method's limits. `choose` still works.

        Examples
        --------
        >>> import sepset
        >>> sepset.decide(sepset.example("oil")).policy("test")
          choice   yes    no
        0    yes  22.5  20.0
        """
        import pandas as pd

        data, root, sums = self._diagram.data, self._root, self._sums()
        v = decision_in(data, decision)
        (scope, choices), labels = self._policy_of(v), data.states[v].labels
        if v in self._evidence.hard:
            means, rows, shown = np.full((1, len(labels)), self.expected_utility), np.zeros(1, int), choices
        else:
            means, rows = _utilities(root, self._solution.policies, v, sums, self._options.get(v))
            shown = np.flatnonzero(self._evidence.soft.get(v, np.ones(len(labels))))
        index = None
        if scope:
            codes = np.unravel_index(rows, data.cards[list(scope)])
            levels = [pd.Index(data.states[u].labels) for u in scope]
            index = pd.MultiIndex(levels, codes, names=[data.variables[u] for u in scope]).remove_unused_levels()
            index = index if len(scope) > 1 else index.get_level_values(0)
        frame = pd.DataFrame(means[rows][:, shown], index, [labels[option] for option in shown])
        heading = "choice"
        while heading in labels:
            heading += "_"
        frame.insert(0, heading, categorical(choices[rows].astype(np.int32), labels))
        return frame

    def risk_profile(self) -> pd.DataFrame:
        """Give the distribution of the total utility under this strategy.

        Returns
        -------
        pandas.DataFrame
            With the columns `utility` and `probability`, and a row for each total that can occur, least first.

        Raises
        ------
        TooExpensive
            If there are too many different totals.

        Examples
        --------
        >>> import sepset
        >>> sepset.decide(sepset.example("oil")).risk_profile()
           utility  probability
        0    -80.0         0.20
        1    -10.0         0.41
        2     40.0         0.21
        3    190.0         0.18
        """
        import pandas as pd

        from sepset.engines.decisions.totals import total_utilities

        totals, probabilities = total_utilities(following(self._root, self._solution.policies), self._sums())
        return pd.DataFrame({"utility": totals, "probability": probabilities})

    def to_bayesnet(self) -> BayesNet:
        """Give the network in which each decision follows its policy.

        Returns
        -------
        BayesNet
            Each decision is a deterministic node, and the utilities are left out. It holds no findings on chance
            variables, so pass those to `infer` again.

        Examples
        --------
        >>> import sepset
        >>> net = sepset.decide(sepset.example("oil")).to_bayesnet()
        >>> sepset.infer(net).marginal("drill")
        P(drill) = {'yes': 0.59, 'no': 0.41}
        """
        data = self._diagram.data
        policies = {v: self._policy_of(v) for v in decisions_of(data)}
        variables = range(len(data.names))
        scopes = [[*policies[v].scope, v] if v in policies else data.packed.graph.scope(v) for v in variables]
        tables = [
            one_hot(policies[v].choices, data.cards.item(v)) if v in policies else data.distribution(v)
            for v in variables
        ]
        whole = assemble(data.names, data.states, scopes, tables, {}, [*data.deterministic, *policies])
        return wrapped(BayesNet, whole.with_notes(data.notes)).remove(self._diagram.utilities)


def _utilities(
    root: Network, policies: dict[int, Policy], decision: int, sums: Sums, found: Expected | None
) -> tuple[Floats, Ints]:
    """Each option's expected total in each situation; and the situations that can arise."""
    weights, means, _ = found or options_in(root, policies, decision, sums)
    if (reached := weights.min(axis=1) > 0).all() and not root.allowed:
        return means, np.arange(len(means))
    # The rest are impossible, or else so many slips away that their weights underflow. Free choices tell which.
    free, later = root.copy(), root.descendants(decision)
    for v in root.open:
        if v in later and v != decision:
            free.follow(v, policies[v])
        else:
            free.relink(v, ())
            free.tables[v] = root.allowed[v][1][0] * 1.0 if v in root.allowed and v != decision else root.tables[v]
    possible = sums.overall(free, policies[decision].scope, utilities=False).weights > 0
    if (far := possible & ~reached).any():
        means = means.copy()
        means[far] = sums.overall(free, [*policies[decision].scope, decision]).means.reshape(means.shape)[far]
    return means, np.flatnonzero(possible)

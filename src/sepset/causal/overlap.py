"""Finding where a table has too few rows of some kind, such as the treated, for any estimate to be trusted."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from sepset.causal.design import design, is_trend
from sepset.causal.strata import grouped, stratum_name
from sepset.causal.study import numbers_of
from sepset.errors import InputError
from sepset.model.arrays import Flags, Floats
from sepset.model.states import REAL
from sepset.tables.training import Data

_RARE = 0.02  # of the kind's share of all the rows: a chance under 1%, if half are treated
_MOST_RARE, _NOTABLE = 0.05, 0.01  # shares of the rows
_MOST_SEARCHED = 10_000  # rows
_ADVICE = "Use given= to ask about a subgroup without them"


def _refusal(where: str, rows: Any, found: Any, kind: str) -> InputError:
    have = f"only {found:,.0f} {'has' if round(found) == 1 else 'have'}" if found else "none has"
    return InputError(
        f"poor overlap: of the {rows:,.0f} rows with {where}, {have} {kind}, so the table cannot show the effect there."
        f" {_ADVICE}"
    )


def check_strata(data: Data, columns: list[int], members: Flags, kind: str) -> tuple[str, ...]:
    """Refuses a state, or a joint state of them all, that lacks members although it is large enough to have many.

    If smaller states have none, it returns what is assumed of them.
    """
    discrete = [i for i in columns if data.states[i] is not REAL]
    total, bare = data.weights.sum(), np.zeros(len(members), np.bool_)
    share = data.weights[members].sum() / total
    for chosen in [[i] for i in discrete] + [discrete] * (len(discrete) > 1):
        first, groups = grouped(data, chosen)
        sizes, found = np.bincount(groups, data.weights), np.bincount(groups, data.weights * members)
        # Some joint states and some steps of a trend lack members by chance, and their neighbours can speak for them.
        if len(chosen) > 1 or is_trend(data, chosen[0]):
            large = (sizes * share >= 25) & (sizes >= _NOTABLE * total)
        else:
            large, bare = sizes * share >= 10, bare | (found == 0)[groups]
        poor = large & (found < 5) & (found < _RARE * share * sizes) & (data.codes[chosen][:, first] >= 0).all(axis=0)
        if poor.any():
            worst = (sizes * poor).argmax()
            where = stratum_name(data, ((i, data.codes[i, first[worst]]) for i in chosen))
            raise _refusal(where, sizes[worst], found[worst], kind)
    return _extrapolated(data.weights[bare].sum() / total, f"are in states where no row has {kind}")


def _extrapolated(share: float, why: str) -> tuple[str, ...]:
    return (f"the models also hold for the {share:.0%} of rows that {why}",) if share > _NOTABLE else ()


def check_chances(data: Data, columns: list[int], members: Flags, chances: Floats, kind: str) -> tuple[str, ...]:
    """Refuses a region that lacks members. `chances` is what a model gives each row of being one.

    If only a few rows have a slight chance, it returns what is assumed of them.
    """
    share = members.mean()
    rare = chances < (floor := _RARE * share)
    widespread, unseen = rare.mean() > _MOST_RARE, list[str]()
    smooth = cache(partial(_smooth_chances, data, columns, members))
    for where, rows in sorted(_regions(data, columns, members), key=lambda region: -region[1].sum()):
        size, found = rows.sum(), members[rows].sum()
        if found >= floor * size:
            continue
        # A sharp edge, such as an age past which no one is treated, is too surprising for a smooth model. The more
        # conditions a region has, the more easily the tree finds a bare one by chance.
        surprise = -np.log1p(-np.minimum(smooth()[rows], share)).sum()
        if widespread or surprise > 12 + 3 * len(where) + 10 * found or (not found and size * share >= 50):
            raise _refusal(" and ".join(where), size, found, kind)
        if len(where) == 1 and not found and size * share >= 10:
            unseen += _extrapolated(size / len(rows), f"have {where[0]}, none of which has {kind}")
    if widespread:
        regions = [(["the least chance"], rare), *_regions(data, columns, rare)]
        where, rows = max(regions[1:] or regions, key=lambda region: np.sum(rare[region[1]] - 0.5))
        raise InputError(
            f"poor overlap: by the model, {rare.mean():.0%} of the rows have a chance below {floor:.2g} of {kind},"
            f" above all the {rows.sum():,} with {' and '.join(where)}. {_ADVICE}"
        )
    return tuple(unseen) or _extrapolated(rare.mean(), f"have almost no chance of {kind}")


def _smooth_chances(data: Data, columns: list[int], members: Flags) -> Floats:
    from sklearn.linear_model import LogisticRegression

    matrix = design(data, columns).linear.T
    model = LogisticRegression(solver="newton-cholesky", tol=1e-3).fit(matrix, members)
    return np.asarray(model.predict_proba(matrix)[:, 1])


def _regions(data: Data, columns: list[int], marked: Flags) -> Iterator[tuple[list[str], Flags]]:
    """The nodes of a small tree that tells the marked rows from the rest: each one's conditions, and its rows."""
    from sklearn.tree import DecisionTreeClassifier

    features: list[tuple[int, int | None, Floats]] = []
    for i in columns:
        if (numbers := numbers_of(data, i)) is not None and len(data.states[i]) != 2:
            features.append((i, None, numbers))
        else:
            features += [(i, state, data.codes[i] == state) for state in range(len(data.states[i]))]
    if not features:
        return
    # The tree works in float32, so it is given ranks.
    sample = np.random.default_rng(0).permutation(len(marked))[:_MOST_SEARCHED]
    values, ranks = zip(*(np.unique(each[sample], return_inverse=True) for *_, each in features))
    least = max(10, len(sample) // 200)
    model = DecisionTreeClassifier(criterion="entropy", max_depth=3, min_samples_leaf=least, random_state=0)
    tree = model.fit(np.transpose(ranks), marked[sample]).tree_
    pending = [(0, dict[tuple[int, bool], str](), np.ones(len(marked), np.bool_))]
    for node, conditions, rows in pending:
        if conditions:
            yield list(conditions.values()), rows
        if tree.children_left[node] >= 0:
            at = int(tree.feature[node])
            (i, state, each), edge = features[at], values[at][math.floor(tree.threshold[node])]
            name, below = data.names.labels[i], each <= edge
            if state is None:
                sides = f"{name} ≤ {edge:.6g}", f"{name} > {edge:.6g}"
            else:
                sides = f"{name}≠{data.states[i].labels[state]}", stratum_name(data, [(i, state)])
            pending.append((tree.children_left[node], conditions | {(at, False): sides[0]}, rows & below))
            pending.append((tree.children_right[node], conditions | {(at, True): sides[1]}, rows & ~below))

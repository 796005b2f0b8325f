"""Diagnosis on a synthetic network the size of QMR-DT, and what the explaining functions cost."""

import numpy as np

import sepset
from benchmarks import networks
from benchmarks.exact import load_kernels
from benchmarks.measure import Table, cell, duration, fastest, isolated, per_call, timed, times
from examples.synthetic_clinic import patient, synthetic_clinic


def arrays(net, diseases, findings):
    """Each disease's prior odds given the absent findings; and for the present ones, the chances of staying off."""
    stays_off = np.array([[1 - net.node(name).strengths.get(d, 0) for d in diseases] for name in findings])
    present = np.array([state == "present" for state in findings.values()])
    priors = np.array([net.cpt(d).table for d in diseases])
    odds = priors[:, 1] / priors[:, 0] * stays_off[~present].prod(axis=0)
    return odds, stays_off[present], np.array([1 - net.node(name).leak for name in findings])[present]


def quickscore(odds, stays_off, leaks, inner=8):
    """Heckerman's sum over subsets of the present findings, for the diseases that they touch, in cached blocks."""
    touched = (stays_off < 1).any(axis=0)
    rows = np.column_stack((stays_off[:, touched], -leaks))

    def subsets(rows):
        table = np.ones((1, rows.shape[1]), rows.dtype)
        for row in rows:
            table = np.concatenate((table, table * row))
        return table

    low, sums, total = subsets(rows[:inner]), 0, 0
    low_odds = low[:, :-1] * odds[touched]
    for high in subsets(rows[inner:]):
        ill = low_odds * high[:-1]
        either = ill + 1
        terms = either.prod(axis=1) * low[:, -1] * high[-1]
        sums, total = sums + terms @ (ill / either), total + terms.sum()
    posteriors = odds / (1 + odds)
    posteriors[touched] = sums / total
    return posteriors


def case_of(net, diseases, kind):
    if kind != "the widest findings":
        return patient(net, diseases, seed=int(kind.split()[1]))[1]
    findings = sorted(net.variables[len(diseases) :], key=lambda name: -len(net.parents[name]))
    return dict.fromkeys(findings[:20], "present") | dict.fromkeys(findings[20::39][:100], "absent")


def ours(kind):
    load_kernels()
    net, diseases = synthetic_clinic()
    findings = case_of(net, diseases, kind)
    sepset.infer(net, patient(net, diseases, 12, seed=99)[1]).marginals(diseases)
    method = sepset.Exact(max_memory="1.5GB")
    answer, time = timed(lambda: sepset.infer(net, findings, method).marginals(diseases).to_numpy()[:, 1])
    return {
        "answer": answer,
        "time": time,
        "links": sum(len(net.parents[f]) for f in findings if findings[f] == "present"),
    }


def peer(kind):
    net, diseases = synthetic_clinic()
    given = arrays(net, diseases, case_of(net, diseases, kind))
    answer, time = timed(lambda: quickscore(*given))
    return {"answer": answer, "time": time}


def clinic(chosen):
    """All 600 diseases given 20 present and 100 absent findings, beside Quickscore in NumPy."""
    table = Table("Diagnosis", "present", "their links", "sepset", "memory", "Quickscore", "its largest error", "ratio")
    for kind in chosen or [*(f"patient {seed}" for seed in range(5)), "the widest findings"]:
        mine, theirs = isolated(ours, kind), isolated(peer, kind)
        gain = theirs["time"] / mine["time"]
        error = np.abs(mine["answer"] - theirs["answer"]).max()
        table.row(
            kind, gain, str(mine["links"]), cell(mine), cell(mine, "memory"), cell(theirs), f"{error:.0e}", times(gain)
        )
    return table.close()


def explaining(chosen):
    """The explaining functions on hepar2, in all-marginals queries."""
    net = networks.load("hepar2")
    cases = [evidence for evidence, _ in networks.draw_cases(net, 400)]
    sepset.infer(net, method=sepset.Exact(effort="thorough")).marginals()
    unit = per_call(lambda evidence: sepset.infer(net, evidence).marginals().to_numpy(), cases)[1]
    table = Table(
        f"Explaining, where all marginals take {duration(unit)}",
        "function",
        "time",
        "its frame alone",
        "the rest, in queries",
    )
    for function, *target in ((sepset.next_tests, "Cirrhosis"), (sepset.sensitivity, "Cirrhosis", "absent")):
        frame = function(sepset.infer(net, cases[0]), *target)
        time = per_call(lambda evidence, f=function, t=target: f(sepset.infer(net, evidence), *t), cases)[1]
        columns = {name: column.to_numpy() for name, column in frame.items()}
        building = fastest(lambda f=frame, c=columns: type(f)(c, list(f.index)), 100)[1]
        table.row(function.__name__, None, duration(time), duration(building), f"{(time - building) / unit:.0f}")
    return table.close()

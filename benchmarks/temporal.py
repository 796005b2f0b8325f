"""Dynamic networks beside pyAgrum's k-TBNs, and the Kalman smoother beside statsmodels."""

import numpy as np

import sepset
from benchmarks.measure import Table, duration, fastest, per_call, timed, times
from sepset.engines.temporal.programs import tree_of
from tests.data import dynamic_network


def _as_ktbn(model):
    from pyagrum import LabelizedVariable, ktbn

    net = ktbn.KTBN(2)
    for name, labels in model.states.items():
        net.addTemporal(LabelizedVariable(name, name, list(labels)))
    for step in (0, 1):
        for name in model.variables:
            node = model.node(name, step)
            parents = [f"{p.variable}[0]" if isinstance(p, sepset.Lag) else f"{p}[{step}]" for p in node.parents]
            for parent in parents:
                net.addArc(parent, f"{name}[{step}]")
            table = net.cpt(name, step)
            axes = [[*parents, f"{name}[{step}]"].index(axis) for axis in reversed(table.names)]
            table.fillWith(node.table.transpose(axes).ravel().tolist())
    return net


def _smoothed_by_pyagrum(net, frame, hidden):
    from pyagrum import ktbn

    engine = ktbn.KTBNInference(net)
    engine.addObservations({(name, step): cell for name in frame for step, cell in enumerate(frame[name])})
    for name in hidden:
        engine.addTarget(name)
    engine.makeInference(len(frame))
    return engine, [engine.posteriors(name) for name in hidden]  # The tensors die with their engine.


def dynamic(chosen):
    """Smoothing every hidden variable over 1,000 steps, beside pyAgrum. A first call includes the planning."""
    import pyagrum

    columns = "sepset", "pyAgrum", "ratio", "first call", "ratio", "a Belief's update"
    table = Table("Dynamic networks", "network", *columns)
    for name in ("umbrella", "water"):  # Machine code is loaded once in a process.
        model, frame, _ = dynamic_network(name)
        sepset.track(model.rename({model.variables[0]: "other"}), frame).smoothed()
    for name in chosen or ["umbrella", "water", "bat"]:
        model, frame, _ = dynamic_network(name)
        hidden, peer = [v for v in model.variables if v not in frame], _as_ktbn(model)
        frames = [sepset.simulate(dynamic_network(name)[0], 1000, seed=i)[list(frame)].astype(str) for i in range(20)]
        tree_of.cache_clear()

        def smooth(frame, model=model, hidden=hidden):
            return sepset.track(model, frame).smoothed(hidden)

        first = timed(lambda f=smooth, frame=frame: f(frame))[1]
        found, ours = per_call(smooth, frames)
        theirs = []
        for threads in (1, 2):
            pyagrum.setNumberOfThreads(threads)
            expected, taken = per_call(lambda frame, p=peer, h=hidden: _smoothed_by_pyagrum(p, frame, h), frames)
            theirs.append(taken)
        assert np.allclose(found[0], np.hstack([[each.toarray() for each in own] for own in expected[0][1]]), atol=1e-9)
        beliefs = [sepset.Belief(model)]
        update = per_call(lambda row, b=beliefs: b.append(b.pop().update(row)), frame.to_dict("records"))[1]
        best = min(theirs)
        cells = duration(ours), duration(best), times(best / ours), duration(first), times(best / first)
        table.row(name, best / ours, *cells, duration(update))
    return table.close()


def state_space(n, p, rng):
    """A random stable system with n states and p outputs; and a function that readies statsmodels for its readings."""
    from statsmodels.tsa.statespace.kalman_smoother import SMOOTHER_STATE, SMOOTHER_STATE_COV, KalmanSmoother

    transition, design = rng.normal(size=(n, n)), rng.normal(size=(p, n))
    transition *= 0.95 / np.abs(np.linalg.eigvals(transition)).max()
    steps, noises, states = rng.uniform(0.3, 1, n), rng.uniform(0.3, 1, p), [f"x{i}" for i in range(n)]
    first = [sepset.Gaussian(name, 0, 3) for name in states]
    first += [sepset.Gaussian(f"y{i}", 0, noises[i], dict(zip(states, design[i]))) for i in range(p)]
    later = [
        sepset.Gaussian(states[i], 0, steps[i], dict(zip(map(sepset.Lag, states), transition[i]))) for i in range(n)
    ]

    def peer(readings):
        smoother = KalmanSmoother(p, n, n, smoother_output=SMOOTHER_STATE | SMOOTHER_STATE_COV)
        smoother.bind(np.ascontiguousarray(readings))
        smoother["design"], smoother["transition"], smoother["selection"] = design, transition, np.eye(n)
        smoother["obs_cov"], smoother["state_cov"] = np.diag(noises**2), np.diag(steps**2)
        smoother.initialize_known(np.zeros(n), 9 * np.eye(n))
        return smoother.smooth

    return sepset.DynamicNet(first, later), peer


def kalman(chosen):
    """The smoothed means and sds of every state, beside statsmodels with its faster filter."""
    table = Table("The Kalman smoother", "states, outputs, steps", "gaps", "sepset", "statsmodels", "ratio")
    for n, p, length in ((4, 2, 10_000), (1, 1, 100), (4, 2, 100_000), (20, 10, 2000)):
        rng = np.random.default_rng(n)
        model, peer = state_space(n, p, rng)
        for rate in (0, 0.1):
            frame = sepset.simulate(model, length, seed=rng).filter(like="y")
            frame, states = frame.mask(rng.random(frame.shape) < rate), list(model.variables[:n])
            found, ours = fastest(lambda m=model, f=frame, s=states: sepset.track(m, f).smoothed(s), 30, 1)
            theirs = []
            for univariate in (False, True):
                smooth = peer(frame.to_numpy())
                smooth.__self__.filter_univariate = univariate
                expected, taken = fastest(smooth, 30, 1)
                theirs.append(taken)
            assert np.allclose(found.iloc[:, ::2].T, expected.smoothed_state, atol=1e-6)
            assert np.allclose(found.iloc[:, 1::2] ** 2, expected.smoothed_state_cov.diagonal(), atol=1e-6)
            name, ratio = f"{n}, {p}, {length:,}", min(theirs) / ours
            table.ratios[f"{name} with {rate:.0%} gaps"] = ratio
            table.row(name, None, f"{rate:.0%}", duration(ours), duration(min(theirs)), times(ratio))
    return table.close()

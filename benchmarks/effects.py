"""Average effects: how often their intervals cover, and time and error beside DoWhy and EconML."""

import numpy as np
import pandas as pd

import sepset
from benchmarks.measure import Table, cell, duration, isolated, timed, times

FRONT_DOOR = sepset.identify([("x", "m"), ("m", "y")], "y", "x", confounded=[("x", "y")])


def sigmoid(score):
    return 1 / (1 + np.exp(-score))


def back_door(names):
    return sepset.identify([("x", "y"), *((name, child) for name in names for child in "xy")], "y", "x")


def confounded(rng, columns, score, base, gain, binary=False):
    """The estimand and a table. The treatment has the log odds `score`, and adds `gain` to the outcome's `base`."""
    x = rng.random(len(score)) < sigmoid(score)
    mean = base + gain * x
    y = rng.random(len(x)) < mean if binary else mean + rng.normal(size=len(x))
    columns = {f"z{i}": column for i, column in enumerate(columns)}
    return back_door(columns), pd.DataFrame(columns | {"x": x.astype(int), "y": y})


# A world gives an estimand, a table and the true effect. Most draw new coefficients each time.


def strata(rng, n, binary=False, rate=0.3):
    z, gains = rng.integers(6, size=n), rng.uniform(0, rate, 6)
    score, base = rng.uniform(-1, 1, 6)[z], rng.uniform(0, rate, 6)[z]
    scale = 1 if binary else 10
    return *confounded(rng, [z // 2, z % 2], score, scale * base, scale * gains[z], binary), scale * gains.mean()


def front_door(rng, n, binary=False):
    hidden = rng.random(n) < 0.5
    x = rng.random(n) < 0.25 + 0.5 * hidden
    m = rng.random(n) < 0.25 + 0.5 * x
    mean = 0.1 + 0.4 * hidden + 0.3 * m
    y = rng.random(n) < mean if binary else mean + rng.normal(0, 0.3, n)
    return FRONT_DOOR, pd.DataFrame({"x": x, "m": m, "y": y}), 0.15


def linear(rng, n):
    z, slopes = rng.normal(size=(10, n)), rng.uniform(0.1, 0.5, 10)
    units = 10.0 ** rng.integers(-4, 7, (10, 1))
    return *confounded(rng, (z + 5) * units, slopes @ z, rng.uniform(0, 2, 10) @ z, 2 + z[0]), 2


def curved(rng, n):
    z = rng.normal(size=(10, n))
    score = np.sin(2 * z[0]) + 0.7 * np.abs(z[1]) + 0.5 * np.tanh(z[2] * z[3]) + 0.3 * z[4] - 0.6
    base = 2 * np.sin(2 * z[0]) + z[1] ** 2 + z[2] * z[3] + np.exp(z[4] / 2) + z[5:].sum(axis=0) / 2
    return *confounded(rng, z, score, base, 1 + z[1] ** 2), 2


def stepped(rng, n):
    z = rng.uniform(-1, 1, (10, n))
    corner, band = (z[0] > 0.3) & (z[1] < 0.2), np.abs(z[2] + z[3]) < 0.5
    return *confounded(rng, z, 1.5 * corner + band + z[4] / 2 - 0.8, 2 * corner + 1.5 * band + z[4], 1 + z[0]), 1


def mixed(rng, n):
    codes, sizes = rng.integers(4, size=(6, n)), rng.lognormal(size=(6, n))
    risk = np.take_along_axis(rng.normal(0, 0.3, (6, 4)), codes, 1).sum(axis=0) + np.log(sizes).sum(axis=0) / 4
    columns = [*np.array(list("abcd"))[codes], *sizes]
    return *confounded(rng, columns, risk, 0.7 * sigmoid(2 * risk), 0.2, binary=True), 0.2


def switches(rng, n):
    z = rng.integers(2, size=(10, n))
    score, base = rng.uniform(0, 0.8, 10) @ (z - 0.5), z.sum(axis=0) / 20 + 0.15 * z[0] * z[1]
    return *confounded(rng, z, score, base, 0.2 * z[2], binary=True), 0.1


def rare(rng, n):
    """A fifth are treated, and few have the event."""
    z = rng.normal(size=(10, n))
    risk = z.sum(axis=0) / 4
    return *confounded(rng, z, risk - 1.5, 0.04 * sigmoid(2 * risk), 0.02, binary=True), 0.02


def with_gaps(world, column, cause):
    """Cells of one column are more often empty where another column is high."""

    def gappy(rng, n):
        estimand, frame, truth = world(rng, n)
        empty = rng.random(n) < np.where(frame[cause] > frame[cause].mean(), 0.4, 0.1)
        return estimand, frame.assign(**{column: frame[column].astype(float).mask(empty)}), truth

    return gappy


WORLDS = {
    "strata, numeric": strata,
    "strata, two states": lambda rng, n: strata(rng, n, True),
    "strata, rare events": lambda rng, n: strata(rng, n, True, 0.03),
    "strata, gaps in the outcome": with_gaps(strata, "y", "z0"),
    "front door, numeric": front_door,
    "front door, two states": lambda rng, n: front_door(rng, n, True),
    "front door, gaps in the mediator": with_gaps(lambda rng, n: front_door(rng, n, True), "m", "y"),
    "linear": linear,
    "curved": curved,
    "stepped": stepped,
    "mixed": mixed,
    "switches": switches,
    "rare events": rare,
    "linear, gaps in the outcome": with_gaps(linear, "y", "z0"),
    "linear, gaps in the treatment": with_gaps(linear, "x", "y"),
    "linear, gaps in a confounder": with_gaps(linear, "z0", "y"),
}


def trials(world, n, samples):
    """For each sample that is not refused: the error, whether the interval covers, its width, the time, the method."""
    found = []
    for seed in range(samples):
        estimand, frame, truth = world(np.random.default_rng([n, seed]), n)
        try:
            effect, time = timed(lambda estimand=estimand, frame=frame: estimand.effect(frame))
        except sepset.InputError:
            continue
        low, high = effect.interval
        found.append((effect.value - truth, low <= truth <= high, high - low, time, effect.method))
    return pd.DataFrame(found, columns=["error", "covers", "width", "time", "method"])


def coverage(chosen, sizes=((300, 200), (3000, 100), (100_000, 20))):
    """How often 95% intervals hold the true effect, in made-up worlds."""
    columns = "world", "rows", "samples", "refused", "method", "covers", "bias", "RMSE", "width", "time"
    table = Table("Coverage of average effects", *columns)
    for name, world in WORLDS.items():
        for n, samples in sizes if not chosen or name.startswith(tuple(chosen)) else ():
            found = trials(world, n, samples)
            figures = found.error.mean(), np.sqrt(np.mean(found.error**2)), found.width.mean()
            counts = (f"{count:,}" for count in (n, samples, samples - len(found)))
            shown = found.method.mode()[0], f"{found.covers.mean():.1%}", *(f"{each:.4f}" for each in figures)
            table.row(name, None, *counts, *shown, duration(found.time.median()))
    return table.close()


def ours(estimand, frame):
    return estimand.effect(frame).value


def _matrix(frame):
    return pd.get_dummies(frame.drop(columns=["x", "y"]), drop_first=True, dtype=float).apply(
        lambda column: (column - column.mean()) / column.std()
    )


def econml(estimand, frame, **models):
    """Its doubly robust learner, which by default chooses between linear models and forests."""
    from econml.dr import LinearDRLearner

    learner = LinearDRLearner(random_state=0, **models).fit(frame.y.astype(float), frame.x, W=_matrix(frame))
    learner.ate_interval()
    return float(learner.ate())


def econml_boosted(estimand, frame):
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    models = {"model_propensity": HistGradientBoostingClassifier(), "model_regression": HistGradientBoostingRegressor()}
    return econml(estimand, frame, min_propensity=0.01, **models)


def dowhy(estimand, frame):
    """Its linear regression, which is quick, and right only in a linear world."""
    from dowhy import CausalModel

    matrix = _matrix(frame)
    model = CausalModel(matrix.assign(x=frame.x, y=frame.y.astype(float)), "x", "y", common_causes=list(matrix))
    found = model.estimate_effect(model.identify_effect(), "backdoor.linear_regression", confidence_intervals=True)
    return float(found.value)


def contestant(estimate, name, n, samples):
    estimate(*WORLDS[name](np.random.default_rng(0), 300)[:2])
    errors, seconds = [], []
    for seed in range(samples):
        estimand, frame, truth = WORLDS[name](np.random.default_rng([n, seed]), n)
        value, time = timed(lambda estimand=estimand, frame=frame: estimate(estimand, frame))
        errors.append(value - truth)
        seconds.append(time)
    return {"time": float(np.median(seconds)), "error": float(np.sqrt(np.mean(np.square(errors))))}


def beside_peers(chosen, sizes=((2000, 5), (100_000, 1))):
    """Time and RMSE of an effect with its interval. The ratio is to the faster of EconML's doubly robust learners."""
    table = Table("Average effects", "world", "sepset", "EconML", "EconML, boosted", "DoWhy, linear", "ratio")
    for name in chosen or ["linear", "curved"]:
        for n, samples in sizes:
            results = [isolated(contestant, each, name, n, samples) for each in (ours, econml, econml_boosted, dowhy)]
            fastest = min((result["time"] for result in results[1:3] if "time" in result), default=None)
            gain = fastest / results[0]["time"] if fastest and "time" in results[0] else None
            cells = [cell(each) + (f", {each['error']:.3f}" if "error" in each else "") for each in results]
            table.row(f"{name}, {n:,} rows", gain, *cells, times(gain))
    return table.close()

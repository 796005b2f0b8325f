"""The ratios of one run, as a picture."""

import statistics

TITLES = {
    "prepared": "All marginals, prepared\nagainst pyAgrum",
    "circuit": "All marginals, prepared\nagainst compiled-knowledge",
    "cold": "File to first answer\nagainst pyAgrum",
    "single": "One marginal\nagainst pyAgrum or pgmpy",
    "log-z": "log Z of UAI models\nagainst cotengra",
    "tables": "A table of cases\nagainst the faster row loop",
    "mpe": "Exact MPE\nagainst the faster of pyAgrum and toulbar2",
    "cut": "Graph cut\nagainst PyMaxflow",
    "loopy": "Loopy belief propagation\nagainst PGMax",
    "many-states": "Propagation with many states\nagainst NumPy",
    "ldpc": "LDPC decoding\nagainst ldpc",
    "clinic": "Noisy-OR diagnosis\nagainst Quickscore",
    "hmm": "HMMs\nagainst hmmlearn",
    "dynamic": "Dynamic networks\nagainst pyAgrum",
    "kalman": "Kalman smoother\nagainst statsmodels",
    "decisions": "Influence diagrams\nagainst pyAgrum",
    "gaussian": "Gaussian networks\nagainst GTSAM or pgmpy",
    "tagging": "CRF tagger\nagainst sklearn-crfsuite",
    "layer": "CRF layer\nagainst pytorch-crf",
    "em": "EM\nagainst pyAgrum",
    "structure": "Structure learning\nagainst pyAgrum",
}


def draw(ratios, path):
    import matplotlib

    matplotlib.use("svg")
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sepset"})
    from matplotlib import pyplot

    shown = {TITLES[name]: list(found.values()) for name, found in ratios.items() if name in TITLES and found}
    figure, axes = pyplot.subplots(figsize=(8, 1 + 0.6 * len(shown)), layout="constrained")
    for row, values in enumerate(shown.values()):
        mean = statistics.geometric_mean(values)
        axes.plot(values, [row] * len(values), "o", color="#2a6fb0", alpha=0.45, markeredgewidth=0)
        axes.plot(mean, row, "|", color="black", markersize=16, markeredgewidth=2)
        axes.annotate(f"{mean:,.0f}x", (mean, row), (0, 10), textcoords="offset points", ha="center")
    axes.axvline(1, color="grey", linewidth=1)
    axes.set(xscale="log", ylim=(len(shown) - 0.5, -0.7), yticks=range(len(shown)), yticklabels=list(shown))
    axes.set_xlabel("times faster: a dot for each model, and the geometric mean")
    axes.xaxis.set_major_formatter("{x:,.0f}x")
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})

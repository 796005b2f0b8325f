"""A synthetic network the size of QMR-DT, and one diagnosis on it.

Every number is random. It has QMR-DT's shape, diseases above noisy-OR findings, and none of its medical content.
"""

import numpy as np

import sepset


def synthetic_clinic(n_diseases=600, n_findings=4000, n_links=40_000, leak=1e-3, seed=0):
    """Most findings have a few causes, and some have over a hundred."""
    rng = np.random.default_rng(seed)
    diseases = [f"disease{i}" for i in range(n_diseases)]
    nodes = [
        sepset.CPT(name, [1 - prior, prior]) for name, prior in zip(diseases, 10 ** rng.uniform(-3.5, -2.5, n_diseases))
    ]
    spread = rng.lognormal(0, 1, n_findings)
    counts = 1 + rng.multinomial(n_links - n_findings, spread / spread.sum())
    for i, count in enumerate(np.minimum(counts, n_diseases)):
        causes = [diseases[d] for d in rng.choice(n_diseases, count, replace=False)]
        strengths = rng.choice([0.025, 0.2, 0.5, 0.8, 0.985], count)
        nodes.append(sepset.NoisyOr(f"finding{i}", dict(zip(causes, strengths)), leak))
    return sepset.BayesNet(nodes, states=["absent", "present"]), diseases


def patient(net, diseases, n_present=20, n_absent=100, seed=0):
    """Three diseases, with some of the findings that they bring about and some that are absent."""
    rng = np.random.default_rng(seed)
    ill = [diseases[d] for d in rng.choice(len(diseases), 3, replace=False)]
    case = sepset.infer(sepset.do(net, dict.fromkeys(ill, "present"))).sample(1, seed=rng).iloc[0].drop(diseases)
    present, absent = (rng.permutation(case.index[case == state]) for state in ("present", "absent"))
    return ill, {name: case[name] for name in [*present[:n_present], *absent[:n_absent]]}


if __name__ == "__main__":
    net, diseases = synthetic_clinic()
    ill, findings = patient(net, diseases)
    marginals = sepset.infer(net, findings).marginals(diseases)
    print(f"The patient has {', '.join(ill)}. Given {len(findings)} findings, the likeliest diseases are:")
    for name in sorted(diseases, key=lambda name: -marginals[name]["present"])[:5]:
        print(f"{name:12} {marginals[name]['present']:.4f}")

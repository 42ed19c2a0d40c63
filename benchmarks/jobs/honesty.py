"""Whether default fits can be trusted: simulations, and the decisions on real surfaces."""

from collections import Counter

import numpy as np
import pandas as pd

import geokern as gk
from benchmarks.jobs.inputs import CORTICES, EXAMPLES, data_file
from benchmarks.jobs.measures import crps
from tests import simulations


def coverage(name: str, count: int, kind: str | float | None = None) -> dict:
    everywhere, observed, rmse = simulations.coverage(name, count, range(100), kind)
    return {"cell": f"{everywhere:.2f} / {observed:.2f} ({rmse:.3f})"}


def demo() -> dict:
    """The demo's signal, from 40 fresh sets of 60 noisy values."""
    mesh, shares = gk.Mesh.load(EXAMPLES / "figure.ply"), []
    truth = pd.read_csv(EXAMPLES / "figure_truth.csv")["value"].to_numpy()
    for seed in range(100, 140):
        random = np.random.default_rng(seed)
        seen = random.choice(len(mesh), 60, replace=False)
        gp = gk.ExactGP(gk.Matern(mesh)).fit(seen, truth[seen] + 0.1 * random.normal(size=60))
        found = gp.predict()
        shares.append(np.mean(abs(found.mean - truth) < 1.96 * found.std))
    text = "On the demo's signal, 40 fresh sets of 60 values cover {:.0%}, from {:.0%} to {:.0%}."
    return {"text": text.format(np.mean(shares), min(shares), max(shares))}


def parameters(name: str) -> dict:
    shares = simulations.parameter_coverage(name, 100, range(200))
    return {"cell": " / ".join(f"{share:.2f}" for share in shares)}


def optimum() -> dict:
    misses: Counter = Counter()
    for seed in range(200):
        kind, kernel, x, y = simulations.problem(seed)
        gp = gk.ExactGP(kernel).fit(x, y)
        misses[kind] += simulations.reached(gp) < simulations.best_of_random_starts(gp, 30) - 0.5
    return {"reached": 200 - misses.total()}


def smoothness(signal: str) -> dict:
    """The mean CRPS of the vertices that were not observed, at each ν."""
    surface, table = (data_file(f"meshes/{name}") for name in CORTICES["fsaverage5"])
    mesh, random = gk.Mesh.load(surface), np.random.default_rng(0)
    if signal == "smooth":
        y = np.sin(mesh.vertices / 20).sum(axis=1) + 0.05 * random.normal(size=len(mesh))
    else:
        y = pd.read_csv(table)[signal].to_numpy()
    seen, unseen = np.split(random.permutation(len(mesh)), [2000])
    scores = {}
    for nu in (1, 2, None):
        gp = gk.ExactGP(gk.Matern(mesh, nu)).fit(seen, y[seen])
        found = gp.predict(unseen)
        scores[nu] = crps(y[unseen] - found.mean, found.total_std)
    return {"scores": scores, "nu": gp.kernel.nu}


def decisions() -> dict:
    mesh, random = gk.Mesh.load(data_file("meshes/LA_geometry.obj")), np.random.default_rng(0)
    truth = gk.Matern(mesh, 1).sample(1, seed=0)()[0].detach().numpy()
    seen = random.choice(len(mesh), 60, replace=False)
    gp = gk.ExactGP(gk.Matern(mesh)).fit(seen, truth[seen] + 0.1 * random.normal(size=60))
    found, level = gp.predict(), float(np.quantile(truth, 0.3))
    mask = gp.excursion(level)
    holds = (gp.sample(4000, seed=1)()[:, mask] > level).all(axis=1).mean()

    def variance_with(more: np.ndarray) -> float:
        x = np.concatenate([seen, more]).astype(int)
        known = gk.ExactGP(gp.kernel, gp.noise_variance).fit(x, truth[x], optimize=False)
        return float(np.nanmean(known.predict().std ** 2))

    largest = np.argsort(-np.nan_to_num(found.std))[:10]
    cuts = (1 - variance_with(more) / variance_with(seen[:0]) for more in (gp.suggest(10), largest))
    text = (
        "On the left atrium from 60 values, a 95% excursion set of {:,} vertices holds in {:.1%} "
        "of 4,000 fresh paths. Ten suggested points cut the mean variance by {:.1%}, and the ten "
        "largest standard deviations by {:.1%}."
    )
    return {"text": text.format(mask.sum(), holds, *cuts)}

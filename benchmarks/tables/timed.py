"""The rows of the timed tables that have peers."""

from collections.abc import Callable
from functools import partial

from benchmarks.harness import Figures
from benchmarks.jobs import (
    approximate,
    classes,
    counts,
    eigenpairs,
    euclidean,
    flows,
    inputs,
    maps,
    roads,
    sensors,
    whole,
)
from benchmarks.tables.comparison import Peer, Row

_GEOMETRIC = "geometric_kernels"
_SDMTMB = Peer("sdmTMB", {"units": 155, "RMSE": 0.198, "covered": 0.949})
_GPGP = Peer("GpGp", {"units": 935, "RMSE": 1.414, "CRPS": 0.734})
_METRIC_GRAPH = Peer("MetricGraph", {"units": 115, "RMSE": 8.256, "log likelihood": -1208.00})

# Sizes at which the peer ends within about five minutes.
_FACEBOOK_MODES, _COUNTS_SIDE, _FLOWS_SIDE = 500, 150, 47


def _eigenpairs(title: str, *mesh: str | int, is_small: bool = True) -> Row:
    arrays = partial(inputs.mesh_arrays, *mesh)

    def peers(ours: Figures) -> list[Peer]:
        slepc = Peer("SLEPc", (eigenpairs.slepc, arrays, ours["top"]), "solving")
        return [Peer(_GEOMETRIC, (eigenpairs.peer, arrays)), slepc] if is_small else [slepc]

    return Row(title, (eigenpairs.ours, arrays), peers)


def _fsaverage5(settings: str, nu: float | None) -> Row:
    case = "fsaverage5", 2000
    peers = [
        Peer(_GEOMETRIC, (whole.cortex_geometric, *case)),
        Peer("GPBoost†", (whole.cortex_gpboost, *case)),
    ]
    title = f"fsaverage5, 2,000 observed, {settings}"
    return Row(title, (whole.cortex_ours, *case, (nu,)), peers, runs=3)


def _euclidean(title: str, *case: object) -> Row:
    peers = [
        Peer("scikit-learn", (euclidean.scikit_learn, *case)),
        Peer("GPBoost", (euclidean.gpboost, *case)),
    ]
    return Row(title, (euclidean.ours, *case), peers)


def _classes(title: str, labels: Callable) -> Row:
    return Row(title, (classes.ours, labels), [Peer(_GEOMETRIC, (classes.peer, labels))])


def _approximate(title: str, *case: str | int, steps: int, rate: float) -> Row:
    peer = Peer("GPyTorch", (approximate.peer, *case, steps, rate))
    return Row(title, (approximate.ours, *case), [peer])


_TWO_DAYS, _NETWORK = partial(sensors.molene, 48), partial(sensors.network, 300, 200)

ROWS = {
    "eigenpairs": [
        _eigenpairs("teddy.obj, subdivided 2×: 25,538 vertices", "teddy.obj", 2),
        _eigenpairs("mountain.obj: 25,600 vertices", "mountain.obj"),
        _eigenpairs("S1_pial_lh.ply: 152,893 vertices", "S1_pial_lh.ply", is_small=False),
    ],
    "cortex": [
        _fsaverage5("ν = 1.5", 1.5),
        _fsaverage5("ν = 1", 1),
        _fsaverage5("default settings", None),
        Row(
            "S1, 5,000 observed, default settings",
            (whole.cortex_ours, "S1", 5000, (None,)),
            [Peer("GPBoost†", (whole.cortex_gpboost, "S1", 5000))],
        ),
    ],
    "graphs": [
        Row(
            "Minnesota's roads, 500 observed",
            (whole.graph_ours, "minnesota", 500),
            [Peer(_GEOMETRIC, (whole.graph_geometric, "minnesota", 500))],
        ),
        Row(
            "musae_facebook, 2,000 observed",
            (whole.graph_ours, "musae_facebook", 2000),
            [
                Peer(
                    f"{_GEOMETRIC} with {_FACEBOOK_MODES} modes",
                    (whole.graph_geometric, "musae_facebook", 2000, _FACEBOOK_MODES),
                )
            ],
        ),
    ],
    "euclidean": [
        _euclidean("kriging of 400 points", partial(euclidean.ripple, 400), False),
        _euclidean("kriging of 3,000 points", partial(euclidean.ripple, 3000), False),
        _euclidean("Boston, with ARD", euclidean.boston, True),
    ],
    "counts": [
        Row(
            "20,000 Poisson counts, 8,940 vertices, ν = 1",
            (counts.poisson,),
            [_SDMTMB, Peer("GPBoost", (counts.poisson_gpboost,))],
        ),
        Row(
            f"a {_COUNTS_SIDE} × {_COUNTS_SIDE} grid, a Poisson count at each node",
            (counts.grid, _COUNTS_SIDE),
            [Peer("GPBoost", (counts.grid_gpboost, _COUNTS_SIDE))],
        ),
    ],
    "classes": [
        _classes("Cora, 140 labels", classes.cora),
        _classes("five regions of fsaverage5, 2,000 labels", partial(classes.regions, 2000)),
        _classes("left atrium, case 70PF, 40 labels", partial(classes.atrium, 40)),
    ],
    "approximate": [
        _approximate(
            "`SparseGP`: 20,000 values, 200 inducing", "values", 20_000, 200, steps=100, rate=0.1
        ),
        _approximate(
            "`VariationalGP`: 20,000 labels, 200 inducing",
            "labels",
            20_000,
            200,
            steps=500,
            rate=0.03,
        ),
        _approximate(
            "`DeepGP`: a step, 200 values, 20 inducing", "step", 200, 20, steps=1000, rate=0.03
        ),
    ],
    "sensors": [
        Row(
            "Molene's first 48 hours, one product",
            (sensors.product, _TWO_DAYS, 1.5),
            [
                Peer("BoTorch", (sensors.botorch, _TWO_DAYS)),
                Peer("GPBoost†", (sensors.gpboost, _TWO_DAYS)),
            ],
        ),
        Row(
            "Molene's 744 hours, a sum of three terms",
            (sensors.molene_sum, 744),
            [Peer("GPBoost†", (sensors.gpboost, partial(sensors.molene, 744)))],
        ),
        Row(
            "300 sensors × 200 steps",
            (sensors.product, _NETWORK),
            [Peer("GPBoost†", (sensors.gpboost, _NETWORK))],
        ),
    ],
    "domains": [
        Row(
            "satellite temperatures",
            (maps.satellite,),
            [_GPGP, Peer("GPBoost", (maps.satellite_gpboost,))],
        ),
        Row("2,143 trawl catches", (maps.survey,), [Peer("GPBoost", (maps.survey_gpboost,))]),
        Row("325 speeds on the PeMS roads, ν = 1.5", (roads.traffic, 1.5), [_METRIC_GRAPH]),
    ],
    "flows": [
        Row(
            f"a grid of {2 * _FLOWS_SIDE * (_FLOWS_SIDE - 1):,} edges",
            (flows.grid_ours, _FLOWS_SIDE),
            [Peer(_GEOMETRIC, (flows.grid_geometric, _FLOWS_SIDE))],
        ),
        Row(
            "January's winds from 200 stations",
            (flows.winds, 200),
            [Peer("scikit-learn†", (flows.winds_scikit_learn, 200))],
        ),
    ],
}

"""The checks of flows and vector fields, which are not timed."""

from benchmarks.harness import measure
from benchmarks.jobs import flows
from benchmarks.tables.cells import findings

_ROAD_SEEDS = 16


def flow_checks(with_peers: bool) -> str:
    forex, roads = measure(flows.forex), measure(flows.roads, _ROAD_SEEDS)
    agreement = f"{measure(flows.agreement)['error']:.0e}" if with_peers else "not run"
    identities, series = (measure(job)["error"] for job in (flows.identities, flows.series))
    errors = roads["RMSE"]
    rows = {
        "each part against geometric_kernels": agreement,
        "samples' divergence or curl, and a reversed edge": f"{identities:.0e}",
        "exchange rates": f"RMSE {forex['RMSE'][4]:.3f} on split 4, where the posterior expects "
        f"{forex['expected'][4]:.2f}; at most {forex['RMSE'][forex['connected']].max():.0e} on the "
        "connected splits",
        "conserved flows of spread 1 on the PeMS roads": f"RMSE {errors.mean():.3f}, "
        f"{roads['covered'].mean():.1%} covered, over {_ROAD_SEEDS} draws with {errors.min():.2f} "
        f"to {errors.max():.2f}; RMSE {roads['true kernel'].mean():.3f} with the true kernel",
        "the sphere's vector-harmonic series": f"within {series:.1%} of the variance",
    }
    return findings(rows)

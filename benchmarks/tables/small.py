"""The table of two fits at once."""

from benchmarks import jobs
from benchmarks.tables.cells import seconds, table


def small(_: bool) -> str:
    fits = {
        "the demo: 3,068 vertices, 60 observed": jobs.small.demo,
        "fsaverage5: 10,242 vertices, 2,000 observed": jobs.small.fsaverage5,
        "`DeepGP`: two layers, 200 observed, 20 inducing": jobs.small.deep,
    }
    rows = []
    for title, fit in fits.items():
        one, two = (jobs.small.at_once(fit, processes) for processes in (1, 2))
        rows.append(
            {
                "fit": title,
                "alone": seconds(one),
                "two processes at once": seconds(two),
                "times one alone": f"{two['seconds'] / one['seconds']:.2f}",
            }
        )
    return table(rows)

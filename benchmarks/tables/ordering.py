"""The table of the sparse factor without METIS."""

from benchmarks import jobs
from benchmarks.harness import measure
from benchmarks.tables.cells import seconds, table


def ordering(_: bool) -> str:
    rows = []
    for name, degree in (("fsaverage5", 2), ("S1", 2), ("musae_facebook", 1)):
        metis, other = (measure(jobs.ordering.costs, name, degree, own) for own in (True, False))
        row = {"space": name, "degree": degree}
        row["entries, millions"] = f"{other['entries'] / 1e6:.1f} ({metis['entries'] / 1e6:.1f})"
        for title, key in (("ordering and structure", "setup"), ("one factor", "factor")):
            row[title] = f"{seconds(other, key)} ({seconds(metis, key)})"
        rows.append(row)
    return table(rows)

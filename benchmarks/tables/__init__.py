"""The tables of the documentation. Each takes whether to run the peers, and returns Markdown."""

from collections.abc import Callable
from functools import partial

from benchmarks.tables import accuracy, choice, domains, flows, large, ordering, small
from benchmarks.tables.comparison import compare
from benchmarks.tables.timed import ROWS

TABLES: dict[str, Callable[[bool], str]] = {
    name: partial(compare, rows) for name, rows in ROWS.items()
} | {
    own.__name__: own
    for own in (
        large.large,
        domains.domain_checks,
        flows.flow_checks,
        accuracy.honesty,
        accuracy.optimum,
        choice.choice,
        small.small,
        ordering.ordering,
        accuracy.sweep,
    )
}

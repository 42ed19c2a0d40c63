"""`geokern fit`: observations and their space to predictions, a picture and a model."""

from argparse import Namespace
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from geokern.cli.messages import counted, note
from geokern.cli.models import build_model
from geokern.cli.observations import Observed, read_observed
from geokern.cli.outputs import check_format, check_outputs, write_prediction
from geokern.cli.parser import LIKELIHOODS, SIZES, check_sizes, given, refuse_options
from geokern.cli.places import surface_of
from geokern.io import atomic

if TYPE_CHECKING:
    from geokern.models import Model, Prediction

_STEPS = 200  # of time, in the picture of a series


def run(options: Namespace) -> None:
    if options.observations is None:
        options.space, options.observations = None, options.space
    _check(options)
    observed = read_observed(options)
    space = observed.space
    check_format(options, space, observed.clock is None and observed.has_covariates_everywhere)
    model = build_model(observed, options)
    points, keywords = _targets(options, observed, model)
    count, skipped = counted(int(observed.seen.sum()), "value"), counted(*observed.skipped)
    skipped = f"; skipped {skipped} without a value" if observed.skipped[0] else ""
    note(f"fitting {count} of {observed.name!r} on {space!r}{skipped}")
    model.fit(**observed.arguments())
    # The fit is the costly part, so it is safe on disk before anything else can fail.
    if options.save:
        model.save(options.save)
        note(f"wrote {options.save}")
    note(model.summary())
    prediction = None
    if options.out:
        prediction = model.predict(points, **keywords)
        placed = _placed(prediction, observed) if points is None else prediction
        write_prediction(options, model.kernel.space, placed)
    if options.plot:
        _write_plot(options, model, prediction if points is None else None, observed)


def _check(options: Namespace) -> None:
    check_outputs(options)
    if not (options.out or options.plot or options.save):
        raise ValueError("nothing would be written; give --out predictions.csv, --plot or --save")
    if options.at and not options.out:
        raise ValueError("--at chooses the rows of --out; give that too")
    check_sizes(options, options.likelihood)
    if LIKELIHOODS[options.likelihood] == "trials" and options.trials is None:
        raise ValueError("--likelihood binomial needs --trials; for yes or no, use bernoulli")
    if options.likelihood != "gaussian":
        refuse_options(options, ["noise_variance"], f"the likelihood is {options.likelihood}")
    for name in options.freeze:
        if getattr(options, name.replace("-", "_")) is None:
            raise ValueError(f"--freeze {name} needs a value to keep; give --{name} too")


def _targets(options: Namespace, observed: Observed, model: Model) -> tuple[Any, dict[str, Any]]:
    """Where `--out` predicts, which is settled before the fit; None is the whole space."""
    from geokern.cli.targets import read_rows

    are_needed = not observed.has_covariates_everywhere
    if options.at:
        return read_rows(options.at, model.kernel, observed.categories(), are_needed, {})
    if are_needed:
        return observed.x, {"covariates": observed.covariates}
    return (observed.cells() if observed.clock and options.out else None), {}


def _placed(prediction: Prediction, observed: Observed) -> Prediction:
    """Add the coordinates, for whoever gave those may not know the vertex numbers: STL has none."""
    surface = surface_of(observed.space)
    if observed.x.ndim == 1 or surface is None:
        return prediction
    return replace(
        prediction, points=prediction.points | dict(zip("xyz", surface[0].T, strict=True))
    )


def _write_plot(
    options: Namespace, model: Model, prediction: Prediction | None, observed: Observed
) -> None:
    """What is not known over the whole space is held at a typical value, which the title gives."""
    from geokern import plot

    at, held, course = None, {}, {}
    if observed.clock is not None:
        *_, time = observed.x
        at = {time: _commonest(observed.x[time][observed.seen])}
        course = _course(observed) if model.classes is None else {}
    if model.needs_covariates:
        for name, column in observed.covariates.items():
            typical = _commonest if column.dtype == object else np.mean
            held[name] = typical(column[observed.seen])
    fixed = ((at or {}) | held).items()
    title = ", ".join(f"{k} = {v:.4g}" if isinstance(v, float) else f"{k} = {v}" for k, v in fixed)
    name = " per ".join([observed.name, *given(options, SIZES).values()])
    figure = plot.posterior(
        model,
        at=at,
        covariates=held or None,
        prediction=prediction,
        name=name,
        title=title or None,
        **course,
    )
    with atomic(options.plot) as draft:
        figure.write_html(draft)
    note(f"wrote {options.plot}")


def _course(observed: Observed) -> dict[str, Any]:
    """The place with the longest gap, and the times around that, as `plot.posterior` takes them."""
    import pandas as pd

    assert observed.clock is not None
    *names, time = observed.x
    distinct, rows = np.unique(observed.x[time], return_inverse=True)
    _, first, step = np.unique(
        observed.clock.locate(distinct)[:, 0], return_index=True, return_inverse=True
    )
    if len(stamps := distinct[first]) < 2:
        return {}
    seen = pd.DataFrame({name: observed.x[name] for name in names})[observed.seen]
    steps = pd.Series(step[rows], name="step")[observed.seen].sort_values(kind="stable")
    gaps = steps.groupby([seen[name] for name in names], sort=False).diff().fillna(0)
    row = gaps.idxmax()
    middle, reach = int(steps[row] - gaps[row] / 2), max(int(gaps[row]), _STEPS // 2)
    start = max(min(middle - reach, len(stamps) - 1 - 2 * reach), 0)
    bounds = stamps[start], stamps[min(start + 2 * reach, len(stamps) - 1)]
    return {"series": {name: observed.x[name][row] for name in names}, "bounds": bounds}


def _commonest(cells: np.ndarray) -> Any:
    return Counter(cells).most_common(1)[0][0]

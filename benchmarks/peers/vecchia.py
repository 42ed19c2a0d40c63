"""GPBoost's Vecchia approximation, which is Vecchia–Laplace for counts."""

from typing import Any

import numpy as np

from benchmarks.harness import Figures, clock

_LAPLACE = {
    "likelihood": "poisson",
    # At these sizes this is several times as fast as the default, which is iterative.
    "matrix_inversion_method": "cholesky",
}


def _design(x: np.ndarray, covariates: np.ndarray | None = None) -> np.ndarray:
    return np.column_stack([np.ones(len(x)), x[:, :0] if covariates is None else covariates])


def fit_and_predict(
    x: np.ndarray,
    y: np.ndarray,
    wanted: np.ndarray,
    covariates: tuple = (None, None),
    neighbours_to_predict: int | None = None,
    counts: bool = False,
    **settings: Any,
) -> tuple[Figures, np.ndarray, np.ndarray]:
    """The time, and the mean and standard deviation of new values, or of the link for `counts`.

    The model has a constant, and `covariates` at `x` and at `wanted`. `settings` go to `GPModel`,
    whose defaults are Matérn 3/2 and 20 neighbours, with twice as many to predict.
    """
    from gpboost import GPModel

    known, new = map(_design, (x, wanted), covariates, strict=True)
    with clock(figures := {}):
        model = GPModel(gp_coords=x, gp_approx="vecchia", **settings, **_LAPLACE if counts else {})
        model.fit(y=y, X=known)
        if counts and wanted is x:  # the same result as below, sooner
            field, variance = np.asarray(model.predict_training_data_random_effects(True)).T
            mean = field + known @ np.ravel(model.get_coef())
        else:
            model.set_prediction_data(num_neighbors_pred=neighbours_to_predict)
            found = model.predict(
                gp_coords_pred=wanted, X_pred=new, predict_var=True, predict_response=not counts
            )
            mean, variance = found["mu"], found["var"]
    return figures, mean, np.sqrt(variance)

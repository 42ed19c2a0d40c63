"""`geokern predict`: a saved model to means and deviations."""

from argparse import Namespace
from typing import TYPE_CHECKING

from geokern.cli.outputs import check_format, check_outputs, write_result
from geokern.cli.tables import points_at
from geokern.spaces import Space

if TYPE_CHECKING:
    from geokern.models import Model, Prediction


def run(options: Namespace) -> None:
    check_outputs(options)
    model = load_fitted(options.model)
    space = model.kernel.space
    check_format(options, space)
    write_prediction(options.out, space, model.predict(points_at(options.at, space)))


def load_fitted(path: str) -> "Model":
    from geokern.models import load

    model = load(path)
    if not model.is_fitted:
        raise ValueError(f"{path}: the model was saved before it was fitted; fit it and save again")
    return model


def write_prediction(path: str, space: Space | None, prediction: "Prediction") -> None:
    columns = prediction.columns().items()
    fields = {name: column for name, column in columns if name not in prediction.points}
    write_result(path, space, prediction.points, fields)

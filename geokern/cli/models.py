"""From a file to a fitted model."""

from typing import TYPE_CHECKING

from geokern.io.failures import reading

if TYPE_CHECKING:
    from geokern.models import Model


def is_model(path: str) -> bool:
    """Whether a file begins as a saved model does, even if it is cut off."""
    with reading(path) as file, file.open("rb") as stream:
        start = stream.read(64)
    return start.startswith(b"PK") and b"header.json" in start


def load_fitted(path: str) -> "Model":
    from geokern.models import load

    model = load(path)
    if not model.is_fitted:
        raise ValueError(f"{path}: the model was saved before it was fitted; fit it and save again")
    return model

"""Fitting, prediction and saving."""

from geokern.models.base import Model
from geokern.models.exact import ExactGP
from geokern.models.prediction import Prediction

__all__ = ["ExactGP", "Model", "Prediction"]

"""Fitting, prediction and saving."""

from geokern.models.base import Model
from geokern.models.exact import ExactGP
from geokern.models.prediction import Prediction
from geokern.models.saving import load
from geokern.models.sparse import SparseGP

__all__ = ["ExactGP", "Model", "Prediction", "SparseGP", "load"]

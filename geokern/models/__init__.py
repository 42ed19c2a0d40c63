"""Fitting, prediction and saving."""

from geokern.models.base import Model
from geokern.models.deep import DeepGP
from geokern.models.exact import ExactGP
from geokern.models.prediction import Prediction
from geokern.models.saving import load
from geokern.models.sparse import SparseGP
from geokern.models.variational import VariationalGP

__all__ = ["DeepGP", "ExactGP", "Model", "Prediction", "SparseGP", "VariationalGP", "load"]

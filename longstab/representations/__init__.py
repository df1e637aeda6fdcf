"""Ways to turn trajectories into features. Each is a frozen `Representation`, which prepares an `Encoder`."""

from longstab.representations.base import Encoder, Representation
from longstab.representations.basis import Basis
from longstab.representations.bspline import BSpline
from longstab.representations.features import Curveset, Features, Regression
from longstab.representations.fpca import FPCA
from longstab.representations.mixed import Mixed
from longstab.representations.names import as_representation, as_representations
from longstab.representations.ols import OLS, Slope
from longstab.representations.raw import Raw
from longstab.representations.transformer import Transformer
from longstab.representations.visits import Visits, visits_of

__all__ = [
    "FPCA",
    "OLS",
    "BSpline",
    "Basis",
    "Curveset",
    "Encoder",
    "Features",
    "Mixed",
    "Raw",
    "Regression",
    "Representation",
    "Slope",
    "Transformer",
    "Visits",
    "as_representation",
    "as_representations",
    "visits_of",
]

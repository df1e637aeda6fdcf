"""Ways to turn trajectories into features. Each is a frozen `Representation`, which learns an `Encoding`."""

from longstab.representations.base import Representation
from longstab.representations.basis import Basis
from longstab.representations.bspline import BSpline
from longstab.representations.dtw import DTW
from longstab.representations.encoder import Encoder
from longstab.representations.encoding import Encoding
from longstab.representations.features import Axes, Curveset, Features, Named
from longstab.representations.fpca import FPCA
from longstab.representations.mixed import Mixed
from longstab.representations.names import as_representation, as_representations
from longstab.representations.ols import OLS, Slope
from longstab.representations.raw import Raw
from longstab.representations.regressors import Regression, Regressors
from longstab.representations.scale import Scale
from longstab.representations.transformer import Transformer
from longstab.representations.visits import Data, Visits, visits_of, with_values

__all__ = [
    "DTW",
    "FPCA",
    "OLS",
    "Axes",
    "BSpline",
    "Basis",
    "Curveset",
    "Data",
    "Encoder",
    "Encoding",
    "Features",
    "Mixed",
    "Named",
    "Raw",
    "Regression",
    "Regressors",
    "Representation",
    "Scale",
    "Slope",
    "Transformer",
    "Visits",
    "as_representation",
    "as_representations",
    "visits_of",
    "with_values",
]

"""Ways to turn trajectories into features, or into regressors for a growth mixture.

1. A `Representation`, such as `BSpline`, is a frozen specification.
2. From the full sample it learns what no draw changes, such as knots. That gives an `Encoder` for each outcome, and
   an `Encoding` for all of them.
3. `Encoding.fit` estimates the rest on each draw, and `Encoding.view` gives any subjects their `Features`.
4. A growth mixture takes `Encoding.regressors` instead, whose view is a `Regression`: each subject's sufficient
   statistics on the basis in time.

Fitting is done in coordinates without units, on *standard values*: see `Scale`. `Axes` turns those coordinates back
into named coefficients and curves in the user's units.
"""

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

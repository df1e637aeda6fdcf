"""Methods and cross-checks in R. All but `to_r` need R, rpy2 and the R packages that they name: see ``docs/r.md``."""

from longstab.r.comparison import compare_mclust
from longstab.r.export import to_r
from longstab.r.function import Function
from longstab.r.lme4 import compare_lme4
from longstab.r.mclust import Mclust

__all__ = ["Function", "Mclust", "compare_lme4", "compare_mclust", "to_r"]

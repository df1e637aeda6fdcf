"""Labels → numbers. Labels are integers from 0 to 127, with subjects on the last axis.

`docs/statistics.md` has the formulas. Wherever a function takes ``evaluated``, that is a boolean array (replicate,
subject) of the subjects that count in each replicate, or None for everyone.
"""

from longstab.statistics.agreement import adjusted_rand, cross_tabulate, disagreement, jaccard, label_frequency
from longstab.statistics.alignment import align, align_references, consensus
from longstab.statistics.decomposition import Decomposition, decompose, pac
from longstab.statistics.monte_carlo import instability, standard_errors

__all__ = [
    "Decomposition",
    "adjusted_rand",
    "align",
    "align_references",
    "consensus",
    "cross_tabulate",
    "decompose",
    "disagreement",
    "instability",
    "jaccard",
    "label_frequency",
    "pac",
    "standard_errors",
]

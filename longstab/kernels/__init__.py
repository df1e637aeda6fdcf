"""The compiled inner loops: the EM algorithm, the terms of each likelihood, and k-means.

`jit` has the decorators that compile them, and `simd` the vector type that handles a block of subjects at once.
`parts` is one EM step, and `em` repeats it. Most other modules hold one part of a likelihood, which a module of the
same name in `longstab.mixture` builds from data and parameters.

Shapes are given in comments, as the names of the axes:

fit
    One of a batch of fits, such as the bootstrap replicates. "fit or 1" has length 1 where all fits share the array.
start
    One of a fit's starting values. EM from one start is a *run*.
block, lane
    Subjects lie in blocks of `simd.LANES`, one in each lane. The lane is always the last axis.
folded lane
    The last axis of `simd.running_sums`.
"""

"""A time to an event, such as death or dropout, fitted jointly with the trajectories.

`times` reads and checks the columns, `weibull` has the hazards and their incidence, `component` is the term in the
growth mixture, and `findings` tests whether the classes account for the event. The EM step is in `kernels.weibull`.
"""

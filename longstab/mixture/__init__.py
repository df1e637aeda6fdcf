"""Mixtures as sums of parts: their search, their parameters as named arrays, and their standard errors."""

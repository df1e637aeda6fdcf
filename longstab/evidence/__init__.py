"""Evidence beyond stability: the choice of k, controls, outside variables and simulation studies."""

"""Other libraries' estimators: what they hold, and which of them a saved result may ask for.

A class or a parameter that a later release of a library adds elsewhere is refused until it is listed here.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

MODULES = (
    "sklearn.cluster",
    "sklearn.compose",
    "sklearn.decomposition",
    "sklearn.feature_selection",
    "sklearn.impute",
    "sklearn.kernel_approximation",
    "sklearn.manifold",
    "sklearn.mixture",
    "sklearn.model_selection",
    "sklearn.pipeline",
    "sklearn.preprocessing",
    "sklearn.random_projection",
    "skfda.misc.hat_matrix",
    "skfda.misc.regularization",
    "skfda.ml.clustering",
    "skfda.preprocessing.dim_reduction",
    "skfda.preprocessing.feature_construction",
    "skfda.preprocessing.registration",
    "skfda.preprocessing.smoothing",
)

# These change no result, and are left at their defaults. `memory` would unpickle from a folder that the file names.
IGNORED = frozenset({"memory", "n_jobs", "pre_dispatch", "verbose", "verbose_interval"})

# Numbers, arrays, choices from a fixed set, and inner estimators. None is a path, a function's name or an expression.
_PARAMETERS = """
    U_init V_init _weights accept_sparse add_indicator affinity algorithm allow_single_cluster alpha alpha_H alpha_W
    angle array_output assign_labels bandwidth batch_size beta_loss bin_seeding bisecting_strategy branching_factor
    categories centering check_inverse clip cluster_all cluster_method cluster_selection_epsilon
    cluster_selection_method code_init coef0 compute_distances compute_full_tree compute_inverse_components
    compute_labels connectivity convergence_iter copy copy_X copy_x covariance_prior covariance_type cv damping degree
    degrees_of_freedom_prior dense_output density dict_init dictionary dissimilarity distance_threshold domains drop
    early_exaggeration eigen_solver eigen_tol encode eps error_on_new error_score estimator eval_points extrapolation
    feature_range features fill_value fit_algorithm fit_inverse_transform forget_factor fresh_restarts
    fresh_restarts_max_iter fun fun_args fuzzifier gamma grid grid_dim grid_points handle_missing handle_unknown
    hessian_tol ignore_implicit_zeros include_bias init init_params init_size initial interaction_only intervals
    iterated_power keep_empty_features kernel kernel_estimator kernel_params knots l1_ratio leaf_size learning_rate
    levels linkage max_cluster_size max_eps max_iter max_no_improvement mean_precision_prior mean_prior means_init
    method metric metric_mds metric_params min_bin_freq min_cluster_size min_grad_norm min_samples mini_batch
    missing_values modified_tol n_best n_bins n_clusters n_components n_init n_iter n_iter_without_progress n_knots
    n_neighbors n_oversamples n_points n_quantiles n_steps n_svd_vecs neighbors_algorithm noise_variance_init norm
    normalized_stress order output_distribution output_points p path_method penalty perplexity positive_code
    positive_dict power_iteration_normalizer precisions_init predecessor_correction preference quantile_method
    quantile_range radius random_state reassignment_ratio refit reg reg_covar regularization regularization_parameter
    remainder remove_zero_eig restrict_domain return_basis return_train_score ridge_alpha rotation sample_interval
    sample_steps scoring seeds shuffle skewedness smoothing_parameter solver sparse sparse_output sparse_threshold
    split_sign standardize step_size steps store_centers strategy subsample svd_method svd_solver threshold tol
    transform_algorithm transform_alpha transform_max_iter transform_n_nonzero_coefs transformer_list
    transformer_weights transformers unit_variance validate verbose_feature_names_out w_init warm_start
    weight_concentration_prior weight_concentration_prior_type weights weights_init whiten whiten_solver with_centering
    with_mean with_scaling with_std xi
"""
PARAMETERS = frozenset(_PARAMETERS.split())

# A search sets the parameters that these name.
GRIDS = frozenset({"param_grid", "param_distributions"})


def _parts(value: Any) -> Iterator[Any]:
    """An estimator and all that its parameters hold, down to a search's candidates and its splitter."""
    yield value
    if hasattr(value, "get_params") and not isinstance(value, type):
        value = value.get_params(deep=False)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)


def seeded_copy(estimator: Any, seed: int) -> Any:
    """An unfitted copy of an outside estimator, with this seed wherever the user has set none."""
    from sklearn.base import clone

    copy = clone(estimator, safe=False)
    for part in _parts(copy):
        if getattr(part, "random_state", 0) is None:
            part.random_state = int(seed) % 2**32
    return copy


def innermost(estimator: Any, step: int) -> Any:
    """The first (0) or last (-1) step through any pipelines and meta-estimators. Of a fitted search, the winner's."""
    if hasattr(estimator, "steps"):
        return innermost(estimator.steps[step][1], step)
    for name in "best_estimator_", "estimator":
        if hasattr(inner := getattr(estimator, name, None), "fit"):
            return innermost(inner, step)
    return estimator


def is_functional(estimator: Any) -> bool:
    """Whether it takes scikit-fda's curves in place of a table."""
    return any(kind.__module__.startswith("skfda") for kind in type(innermost(estimator, 0)).__mro__)


def estimator_class(path: str) -> type:
    """The class that a listed module offers under this name. Nothing else is imported."""
    from sklearn.base import BaseEstimator

    if module := next((module for module in MODULES if path.startswith(f"{module}.")), None):
        kind = getattr(import_module(module), path.rpartition(".")[2], None)
        if isinstance(kind, type) and issubclass(kind, BaseEstimator) and kind.__module__.startswith(module):
            return kind
    raise LookupError(path)


def check_parameters(kind: type, parameters: Mapping[str, object]) -> None:
    """Raise LookupError at a parameter that the class lacks, or that is neither listed nor at its default."""
    signature = inspect.signature(kind).parameters
    for name, value in parameters.items():
        if name not in signature or not (_is_listed(name, value) or value == signature[name].default):
            raise LookupError(f"{kind.__name__}({name}=...)")


def _is_listed(name: str, value: object) -> bool:
    if name not in GRIDS:
        return name in PARAMETERS
    grids = value if isinstance(value, list | tuple) else [value]
    return all(
        isinstance(grid, dict) and all(str(key).rpartition("__")[2] in PARAMETERS for key in grid) for grid in grids
    )

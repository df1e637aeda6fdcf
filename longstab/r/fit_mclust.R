# Orthonormal columns for the directions in which the rows vary: the identity, unless features are constant or collinear.
# Diagonal models belong to their axes, and lose constant features only.
varying <- function(x, models) {
  spread <- apply(x, 2, sd)
  basis <- diag(ncol(x))[, spread > pmax(1e-13 * max(spread), 1e-12 * abs(colMeans(x))), drop = FALSE]
  if (!ncol(basis) || nrow(x) <= ncol(x) || (length(models) && all(endsWith(models, "I")))) return(basis)
  centred <- scale(x %*% basis, scale = FALSE)
  rank <- qr(centred)$rank
  if (rank < ncol(basis)) basis %*% svd(centred, 0, rank)$v else basis
}

# Mclust on the rows of x, each repeated by its count. `posterior` is for all rows. NULL where mclust finds no fit.
fit_mclust <- function(x, counts, k, models, shrinkage, tol, max_iter, seed) {
  if (anyNA(x) || sum(counts) <= k) return(NULL)
  drawn <- x[rep(seq_along(counts), counts), , drop = FALSE]
  basis <- varying(drawn, models)
  if (!ncol(basis)) return(NULL)
  if (ncol(basis) == 1 && length(models)) models <- unique(substr(models, 1, 1))
  set.seed(seed)  # Above 2,000 rows, mclust starts from a random subset.
  prior <- if (length(shrinkage)) priorControl(shrinkage = shrinkage)
  control <- emControl(tol = c(tol, emControl()$tol[2]), itmax = c(max_iter, emControl()$itmax[2]))
  fit <- suppressWarnings(Mclust(drawn %*% basis, k, models, prior, control, verbose = FALSE))
  if (is.null(fit)) return(NULL)
  fit$basis <- basis
  fit$posterior <- predict(fit, x %*% basis)$z
  if (!anyNA(fit$posterior)) fit
}

# The stability protocol assembled from mclust and lme4, as a yardstick for longstab's speed.
#
# Usage: Rscript pipeline.R PANEL.csv K N_BOOT
#
# The panel is balanced, with columns id, time and y. Prints seconds per replicate. Start-up, the per-subject fits
# that no draw changes, and one warm-up replicate are off the clock.
suppressPackageStartupMessages(for (package in c("lme4", "mclust", "splines")) library(package, character.only = TRUE))

given <- commandArgs(trailingOnly = TRUE)
if (length(given) != 3) stop("usage: Rscript pipeline.R PANEL.csv K N_BOOT")
k <- as.integer(given[[2]])
n_boot <- as.integer(given[[3]])

visits <- read.csv(given[[1]])
grid <- sort(unique(visits$time))
curves <- matrix(visits$y[order(visits$time, visits$id)], ncol = length(grid))
n <- nrow(curves)
line <- cbind(1, grid)
coefficients <- lapply(list(line, bs(grid, df = 5, intercept = TRUE)), function(basis) t(qr.solve(basis, t(curves))))

# Every subject's predicted intercept and slope, under the REML fit to the drawn subjects.
random_effects <- function(drawn) {
  resample <- data.frame(y = as.vector(t(curves[drawn, ])), time = grid, id = rep(1:n, each = length(grid)))
  model <- suppressMessages(lmer(y ~ time + (time | id), data = resample, control = lmerControl(calc.derivs = FALSE)))
  cross <- line %*% VarCorr(model)$id[, ]
  gain <- solve(tcrossprod(cross, line) + sigma(model)^2 * diag(length(grid)), cross)
  scale(curves, center = drop(line %*% fixef(model)), scale = FALSE) %*% gain
}

partition <- function(features, drawn) {
  # The hierarchical start would take most of the time on a large panel, so it sees 200 subjects at most.
  initialization <- if (n > 200) list(subset = sample.int(n, 200)) else NULL
  mixture <- Mclust(features[drawn, ], G = k, modelNames = "VVV", initialization = initialization, verbose = FALSE)
  if (is.null(mixture)) return(rep(1L, n))
  predict(mixture, newdata = features)$classification
}

# One replicate: subjects x representations.
one_replicate <- function() {
  drawn <- sample.int(n, n, replace = TRUE)
  scores <- predict(prcomp(curves[drawn, ], rank. = 3), newdata = curves)
  sapply(c(coefficients, list(scores, random_effects(drawn))), partition, drawn)
}

# The share of replicates (columns of labels) in which each pair is together.
coclustering <- function(labels) {
  total <- tcrossprod(labels == 1)
  for (cluster in seq_len(k)[-1]) total <- total + tcrossprod(labels == cluster)
  total / n_boot
}

set.seed(1)
warm_up <- one_replicate()
timing <- system.time({
  labels <- replicate(n_boot, one_replicate())
  for (representation in seq_len(ncol(labels))) coclustering(labels[, representation, ])
})
cat(timing[["elapsed"]] / n_boot, "\n", sep = "")

# Recomputes a longstab result in R, and prints the differences. Run it with Rscript. It needs only the package mclust.
#
#   settings.csv         k, mclust's options, and longstab's three means
#   representations.csv  their names and weights; row m goes with features_m.csv and labels_m.csv
#   draws.csv            for each subject: its id, whether fits use it, and how often each replicate drew it
#   seeds.csv            R's seed for the full sample, which is replicate 0, and for each replicate
#   features_m.csv       every subject's features in each replicate, or in replicate 0 alone if no draw changes them
#   labels_m.csv         longstab's cluster, from 1 to k, for each subject in each replicate

suppressPackageStartupMessages(library(mclust))

# include fit_mclust.R

# With C the share of replicates in which a representation puts a pair together, the sampling term is the mean over
# representations of C (1 - C), and the representation term is the variance of C. Both are averaged over pairs.
decompose <- function(labels, weights, evaluated) {
  n_evaluations <- tcrossprod(evaluated)
  pairs <- upper.tri(n_evaluations) & n_evaluations > 0
  first <- second <- 0
  for (m in seq_along(labels)) {
    together <- 0
    for (cluster in unique(c(labels[[m]]))) together <- together + tcrossprod(evaluated & labels[[m]] == cluster)
    C <- together[pairs] / n_evaluations[pairs]
    first <- first + weights[m] * C
    second <- second + weights[m] * C^2
  }
  sampling <- first - second
  representation <- second - first^2
  c(mean_sampling_variance = mean(sampling), mean_representation_variance = mean(representation),
    dominant_fraction = mean(representation > sampling + 1e-12))
}

script <- gsub("~+~", " ", sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE)), fixed = TRUE)
folder <- if (length(script) && !sys.nframe()) dirname(script) else "."
read <- function(...) read.csv(file.path(folder, paste0(..., ".csv")), na.strings = "", encoding = "UTF-8")
settings <- read("settings")
representations <- read("representations")
draws <- read("draws")
seeds <- read("seeds")$seed
counts <- as.matrix(draws[-(1:2)])
evaluated <- switch(settings$evaluate, all = counts >= 0, in_bag = counts > 0, out_of_bag = counts == 0)
models <- if (!is.na(settings$models)) strsplit(settings$models, " ")[[1]]

ours <- theirs <- list()
for (m in seq_len(nrow(representations))) {
  ours[[m]] <- as.matrix(read("labels_", m)[-1])
  features <- read("features_", m)
  features <- lapply(split(features[-(1:2)], features[[1]]), as.matrix)
  theirs[[m]] <- sapply(0:ncol(counts), function(b) {
    x <- features[[min(b + 1, length(features))]]
    weights <- draws$fitted * if (b) counts[, b] else 1
    fit <- try(fit_mclust(x, weights, settings$k, models, na.omit(settings$shrinkage), settings$tol, settings$max_iter,
                          seeds[b + 1]))
    if (is.list(fit)) max.col(fit$posterior, "first") else rep(0, nrow(x))  # A failed fit is one cluster.
  })
  representations$ari[m] <- adjustedRandIndex(ours[[m]][, 1], theirs[[m]][, 1])
  representations$mclust_failed[m] <- sum(theirs[[m]][1, ] == 0)
}

terms <- function(labels) decompose(lapply(labels, function(l) l[, -1, drop = FALSE]), representations$weight, evaluated)
means <- data.frame(from_labels = terms(ours), mclust = terms(theirs))
means <- cbind(longstab = unlist(settings[rownames(means)]), means)
means$labels_difference <- means$from_labels - means$longstab
means$mclust_difference <- means$mclust - means$longstab

options(width = 120)
cat("longstab: ", settings$longstab, "\nHere:     ", settings$here, "\n\n", sep = "")
cat("The means, recomputed from longstab's labels, and from mclust's on the same features and draws:\n")
print(round(means, 8))
cat("\nThe adjusted Rand index between the two fits on all subjects, and the fits that mclust did not find:\n")
print(representations, digits = 3, row.names = FALSE)
if (any(abs(means$labels_difference) > 1e-8, na.rm = TRUE)) stop("The labels do not give longstab's means.")

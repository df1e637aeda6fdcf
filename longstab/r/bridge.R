# What Python calls. Each function returns NULL, or numbers and strings in a named list.

attach_quietly <- function(name) suppressPackageStartupMessages(library(name, character.only = TRUE))

versions <- function(name) c(as.character(getRversion()), as.character(packageVersion(name)))

mclust_mixture <- function(...) {
  fit <- fit_mclust(...)
  if (is.null(fit)) return(NULL)
  p <- fit$parameters
  covariances <- if (fit$d == 1) p$variance$sigmasq else p$variance$sigma
  list(model = fit$modelName, loglik = fit$loglik, n_parameters = fit$df, posterior = fit$posterior, basis = fit$basis,
       code = attr(fit$BIC, "returnCodes")[1, which.max(fit$BIC)], shares = p$pro, means = matrix(p$mean, fit$d),
       covariances = array(covariances, c(fit$d, fit$d, fit$G)))
}

# EM without a prior from these posterior probabilities, until it has all but stopped moving.
mclust_em <- function(x, posterior, model, max_iter) {
  if (ncol(x) == 1) model <- substr(model, 1, 1)
  control <- emControl(tol = c(1e-12, 1e-12), itmax = c(max_iter, 1000))
  fit <- suppressWarnings(me(data = drop(x), modelName = model, z = posterior, control = control))
  if (is.finite(fit$loglik)) {
    list(loglik = fit$loglik, posterior = fit$z, n_parameters = nMclustParams(model, ncol(x), ncol(posterior)))
  }
}

# lmer at its defaults, with random effects on the first columns of X. Also its criterion at another fit's `theta`.
lme4_model <- function(y, X, n_random, subject, theta) {
  Z <- X[, seq_len(n_random), drop = FALSE]
  subject <- factor(subject)
  model <- y ~ 0 + X + (0 + Z | subject)
  control <- lmerControl(check.nobs.vs.nRE = "ignore", check.scaleX = "ignore")
  notes <- character()
  note <- function(condition) {
    notes <<- c(notes, conditionMessage(condition))
    invokeRestart(if (inherits(condition, "warning")) "muffleWarning" else "muffleMessage")
  }
  fit <- withCallingHandlers(lmer(model, control = control), warning = note, message = note)
  criterion <- suppressMessages(suppressWarnings(lmer(model, control = control, devFunOnly = TRUE)))
  list(effects = as.matrix(ranef(fit, condVar = FALSE)$subject), fixed = fixef(fit, add.dropped = TRUE),
       covariance = VarCorr(fit)$subject, sigma = sigma(fit), loglik = -c(criterion(theta), REMLcrit(fit)) / 2,
       notes = notes)
}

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

# A user's code on one draw. Each column comes as numbers, with the kind of vector that they stand for.
clustered_by <- function(code, columns, k, seed, folder) {
  decoded <- function(column) {
    x <- replace(column$values, is.nan(column$values), NA)
    switch(column$kind, double = x, integer = as.integer(x), logical = as.logical(x), character = column$levels[x],
           factor = , ordered = factor(x, seq_along(column$levels), column$levels, ordered = column$kind == "ordered"),
           time = as.POSIXct(x, tz = "UTC", origin = "1970-01-01"))
  }
  given <- list(frame = data.frame(lapply(columns, decoded), check.names = FALSE, stringsAsFactors = FALSE),
                k = as.integer(k), seed = as.integer(seed))
  former <- setwd(folder)
  on.exit(setwd(former))
  set.seed(seed)
  tryCatch({
    capture.output({
      labels <- eval(parse(text = code), list2env(given, parent = globalenv()))
      if (is.function(labels)) {
        set.seed(seed)  # Again, since a package may draw random numbers when it is first loaded.
        labels <- labels(given$frame, given$k, given$seed)
      }
    })
    if (is.data.frame(labels) && ncol(labels) >= 2) labels <- setNames(labels[[2]], labels[[1]])
    if (!is.atomic(labels) || !length(labels) || length(dim(labels)) > 1) {
      stop("It must return labels named by the ids, or a data frame of ids and labels, not a ", class(labels)[1], ".")
    }
    list(ids = names(labels), labels = replace(as.character(labels), is.na(labels), ""))
  }, error = function(error) list(error = conditionMessage(error)))
}

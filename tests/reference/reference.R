# Writes the answers from lme4 and flexmix that the tests compare with. README.md describes each file.
# Usage, from the project's root: Rscript tests/reference/reference.R [ranef] [loglik] [flexmix_glm] [flexmix_lmm]
suppressPackageStartupMessages({ library(lme4); library(flexmix) })

save <- function(frame, name) write.csv(frame, file.path("tests/reference", name), row.names = FALSE, na = "")
bundled <- function(name, columns) {
  frame <- read.csv(file.path("data", paste0(name, ".csv")))
  frame <- cbind(setNames(frame[columns], c("id", "time", "y")), frame[intersect("diet", names(frame))])
  frame[order(frame$id, frame$time), ]
}
panels <- list(
  pbcseq = bundled("pbcseq", c("id", "years", "log_bili")),
  chickweight = bundled("chickweight", c("chick", "day", "weight")),
  sleepstudy = bundled("sleepstudy", c("subject", "days", "reaction")),
  # No likelihood below depends on the origin of time, but R's optimisers do.
  fertility = transform(bundled("fertility", c("country", "year", "fertility")), time = time - 1960)
)

# The better of two optimisers at tolerances far below lme4's defaults.
tight_lmer <- function(formula, panel, REML = TRUE) {
  settings <- list(bobyqa = list(rhoend = 1e-12, maxfun = 1e6),
                   nloptwrap = list(xtol_abs = 1e-13, xtol_rel = 1e-13, ftol_abs = 1e-15, maxeval = 1e6))
  fits <- lapply(names(settings), function(name) suppressMessages(lmer(formula, panel, REML, lmerControl(
    optimizer = name, optCtrl = settings[[name]], calc.derivs = FALSE))))
  gap <- sweep(ranef(fits[[1]])$id - ranef(fits[[2]])$id, 2, sapply(ranef(fits[[1]])$id, sd), "/")
  message(deparse(formula), ": the optimisers' random effects differ by ", signif(max(abs(gap)), 2), " SD")
  fits[[which.max(sapply(fits, logLik))]]
}

# Random intercepts only, so about half of such panels put the slope's correlation at 1 or -1. Takes the first that does.
singular_panel <- function() {
  set.seed(1)
  repeat {
    panel <- data.frame(id = rep(1:30, each = 5), time = round(0:4 + runif(150, 0, 0.5), 2))
    panel$y <- round(2 + 0.5 * panel$time + rnorm(30)[panel$id] + rnorm(150, sd = 0.7), 3)
    panel <- panel[runif(150) < 0.85, ]
    if (isSingular(tight_lmer(y ~ time + (time | id), panel), tol = 1e-7)) return(panel)
  }
}

write_ranef <- function() {
  singular <- singular_panel()
  save(singular, "singular_panel.csv")
  line <- y ~ time + (time | id)
  cases <- list(
    chickweight = list(line, panels$chickweight), sleepstudy = list(line, panels$sleepstudy),
    pbcseq = list(line, panels$pbcseq), singular = list(line, singular),
    chickweight_quadratic = list(y ~ time + I(time^2) + (time + I(time^2) | id), panels$chickweight),
    chickweight_diet = list(y ~ time + factor(diet) + (time | id), panels$chickweight)
  )
  save(do.call(rbind, lapply(names(cases), function(case) {
    effects <- ranef(do.call(tight_lmer, cases[[case]]))$id
    data.frame(case, id = as.integer(rownames(effects)), intercept = effects[[1]], slope = effects[[2]],
               quadratic = if (ncol(effects) > 2) effects[[3]] else NA)
  })), "lme4_ranef.csv")
}

write_loglik <- function() {
  formulas <- list(line = y ~ time + (time | id), intercept = y ~ time + (1 | id))
  cases <- expand.grid(random = names(formulas), panel = names(panels), stringsAsFactors = FALSE)[2:1]
  cases$loglik <- mapply(function(panel, random) logLik(tight_lmer(formulas[[random]], panels[[panel]], REML = FALSE)),
                         cases$panel, cases$random)
  save(cases, "lme4_loglik.csv")
}

# Sum over subjects of log sum_g share_g N(y; X beta_g, X G_g X' + sigma_g^2 I), from the fitted parameters alone.
dense_loglik <- function(fit, panel) {
  sum(sapply(split(panel, panel$id), function(visits) {
    X <- cbind(1, visits$time)
    terms <- log(fit@prior) + sapply(fit@components, function(component) {
      p <- component[[1]]@parameters
      V <- if (is.null(p$sigma2)) diag(p$sigma^2, nrow(X))
           else X %*% p$sigma2$Random %*% t(X) + diag(p$sigma2$Residual, nrow(X))
      r <- visits$y - X %*% p$coef
      -(nrow(X) * log(2 * pi) + determinant(V)$modulus + sum(r * solve(V, r))) / 2
    })
    max(terms) + log(sum(exp(terms - max(terms))))
  }))
}

# One row: the best of `starts` fits at flexmix's default controls, or the reason why there is none.
flexmix_row <- function(name, k, variances, model, starts, cpu_limit = 180) {
  visits <- panels[[name]]
  set.seed(1)
  seconds <- system.time(fit <- tryCatch({
    setTimeLimit(cpu = cpu_limit, transient = TRUE)
    fits <- replicate(starts, flexmix(y ~ time | id, visits, k = k, model = model), simplify = FALSE)
    fits[[which.max(sapply(fits, logLik))]]
  }, error = conditionMessage, finally = setTimeLimit()))
  row <- data.frame(panel = name, k, variances, starts, k_fitted = NA, loglik = NA, dense_loglik = NA, iterations = NA,
                    converged = NA, wall_seconds = round(seconds[["elapsed"]], 2),
                    cpu_seconds = round(seconds[["user.self"]] + seconds[["sys.self"]], 2), skipped = NA)
  if (is.character(fit)) return(transform(row, skipped = fit))
  transform(row, k_fitted = fit@k, loglik = fit@logLik, dense_loglik = dense_loglik(fit, visits), iterations = fit@iter,
            converged = fit@converged)
}

write_flexmix <- function(file, models, starts) {
  rows <- NULL
  for (name in names(panels)) for (k in 2:3) for (variances in names(models)) {
    rows <- rbind(rows, flexmix_row(name, k, variances, models[[variances]], starts))
    save(rows, file)
  }
}

lmm <- function(shared) FLXMRlmm(random = ~ time, varFix = c(Random = shared, Residual = shared))
parts <- list(
  ranef = write_ranef,
  loglik = write_loglik,
  flexmix_glm = function() write_flexmix("flexmix_glm.csv", list(class = FLXMRglm()), starts = 10),
  flexmix_lmm = function() write_flexmix("flexmix_lmm.csv", list(shared = lmm(TRUE), class = lmm(FALSE)), starts = 1)
)
for (part in if (length(commandArgs(TRUE))) commandArgs(TRUE) else names(parts)) parts[[part]]()

# Writes the three panels that come with R. Usage, from the project's root: Rscript data/export.R
save <- function(frame, name) write.csv(frame, file.path("data", name), row.names = FALSE, quote = FALSE, na = "")
number <- function(levels) as.integer(as.character(levels))

save(with(datasets::ChickWeight, data.frame(chick = number(Chick), day = Time, weight, diet = number(Diet))),
     "chickweight.csv")
save(with(lme4::sleepstudy, data.frame(subject = number(Subject), days = Days, reaction = Reaction)), "sleepstudy.csv")
save(transform(survival::pbcseq, years = day / 365.25, log_bili = log(bili)), "pbcseq.csv")

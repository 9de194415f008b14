# Usage: Rscript peers.R PACKAGE DATA N P TASK K
# Prints the seconds that the search took, then one line of column numbers for each subset.
given <- commandArgs(trailingOnly = TRUE)
n <- as.integer(given[3]); p <- as.integer(given[4]); task <- given[5]; k <- as.integer(given[6])
data <- matrix(readBin(given[2], "double", n * (p + 1)), n)
y <- data[, 1]; x <- data[, -1]
colnames(x) <- paste0("x", seq_len(p))
sizes <- if (task == "path") seq_len(k) else k

searches <- list(
  lmSubsets = function(x, y, sizes) {
    if (k == 0) {
      fit <- lmSubsets::lmSelect(x, y, penalty = toupper(task))
      return(as.matrix(fit$subset)[1, -1, drop = FALSE])
    }
    fit <- lmSubsets::lmSubsets(x, y, nmin = min(sizes) + 1, nmax = max(sizes) + 1)
    as.matrix(fit$subset)[fit$submodel$SIZE %in% (sizes + 1), -1, drop = FALSE]
  },
  leaps = function(x, y, sizes) {
    fit <- summary(leaps::regsubsets(x, y, nvmax = if (k) k else p, really.big = TRUE))
    penalty <- if (task == "aic") 2 else log(n)
    if (k == 0) sizes <- which.min(n * log(fit$rss) + penalty * seq_along(fit$rss))
    fit$which[sizes, -1, drop = FALSE]
  }
)
library(given[1], character.only = TRUE)
best <- Inf
for (attempt in 1:7) {
  began <- Sys.time(); used <- proc.time()
  chosen <- searches[[given[1]]](x, y, sizes)
  best <- min(best, as.numeric(Sys.time() - began, units = "secs"))
  if (best > 0.5) {  # long enough for the coarser clock of CPU time, which a busy machine spares
    best <- sum((proc.time() - used)[1:2])
    break
  }
}
cat(best, "\n")
for (row in seq_len(nrow(chosen))) cat(which(chosen[row, ]), "\n")

# Optuna's Gaussian process. It needs the [torch] extra.
sampler: gp

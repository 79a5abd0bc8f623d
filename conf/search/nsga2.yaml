# Optuna's NSGA-II, a genetic algorithm.
sampler: nsga2

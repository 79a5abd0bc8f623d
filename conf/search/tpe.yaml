# Optuna's tree-structured Parzen estimator.
sampler: tpe

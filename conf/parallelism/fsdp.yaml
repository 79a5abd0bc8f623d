# Data parallelism with the optimizer, gradients and weights sharded.
defaults:
  - data
  - _self_

zero: 3

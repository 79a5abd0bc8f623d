# What every command that works on a training job takes.
defaults:
  - model: llama3_8b
  - hardware/_shared
  - hardware: a100
  - framework/_shared
  - framework: null # the hardware's default_framework
  - backend: analytical
  - parallelism/_unset
  - parallelism: null
  - _self_

devices: 8
routing:
  loads: null
  skew: null # follows from the spread
  seed: 0
  spread: # fitted by benchmarks/routing_fit.py, which names its sources
    aux_loss_lasting: 0.126
    bias_lasting: 0.00892
    aux_loss_changing: 0.0409
    bias_changing: 0.0325
    sparsity_power: 0.556
    doubling_tokens: 3980.0
    variance_power: 1.46
    drift: 0.27
train:
  global_batch: 512
  seq_len: null # the model's context_len

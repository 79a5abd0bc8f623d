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
  skew: 1.0 # fitted to Megatron-MoE-ModelZoo's dropless runs of Qwen3-235B, over their balanced twins
  seed: 0
train:
  global_batch: 512
  seq_len: null # the model's context_len

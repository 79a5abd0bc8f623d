# @package _global_
# One layout of Llama 2 7B on two kinds of device.
defaults:
  - override /model: llama2_7b
devices: 16
parallelism:
  tp: 4
  zero: 1
hydra:
  sweeper:
    params:
      hardware: a100,ascend_910b

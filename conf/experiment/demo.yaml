# @package _global_
# Llama 3 70B on 128 A100s and on 128 Ascend 910Bs: shardsweep search -m experiment=demo
defaults:
  - override /model: llama3_70b

devices: 128
train:
  global_batch: 512
  seq_len: 8192
search:
  trials: 20

hydra:
  sweeper:
    params:
      hardware: a100,ascend_910b

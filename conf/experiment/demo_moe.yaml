# @package _global_
# Qwen3-30B-A3B on 64 H100s, with its experts' placement: shardsweep search experiment=demo_moe
defaults:
  - override /model: qwen3_30b_a3b
  - override /hardware: h100

devices: 64
train:
  global_batch: 1024
parallelism:
  ep: 8 # left free, the winner keeps all experts on each device, and has nothing to place
search:
  trials: 20
routing:
  loads: # four windows that we made up: lognormal weights, which drift from each window to the next
    - ${example:place/made_up/qwen3_30b_1.csv}
    - ${example:place/made_up/qwen3_30b_2.csv}
    - ${example:place/made_up/qwen3_30b_3.csv}
    - ${example:place/made_up/qwen3_30b_4.csv}

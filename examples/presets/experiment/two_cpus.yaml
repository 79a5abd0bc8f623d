# @package _global_
# A job that is small enough for the launcher examples/tune/two_cpus.py.
defaults:
  - override /model: llama2_7b
  - override /hardware: cpu_core
  - override /framework: transformers
devices: 2
model: {name: tiny, layers: 2, hidden: 128, ffn_hidden: 512, heads: 4, kv_heads: 4, vocab: 1024}
train: {global_batch: 16, seq_len: 64}
parallelism: {cp: 1, offload: none}

# From Llama-3.1-405B's config.json, at the sequence length of its pre-training.
name: llama3_405b
layers: 126
hidden: 16384
ffn_hidden: 53248
heads: 128
kv_heads: 8
vocab: 128256
norm_eps: 1.0e-5
rope_base: 500000
context_len: 8192

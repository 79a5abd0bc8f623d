# From Llama-3.1-8B's config.json, at the sequence length of its pre-training.
name: llama3_8b
layers: 32
hidden: 4096
ffn_hidden: 14336
heads: 32
kv_heads: 8
vocab: 128256
norm_eps: 1.0e-5
rope_base: 500000
context_len: 8192

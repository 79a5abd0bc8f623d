# From Llama-3-70B's config.json.
name: llama3_70b
layers: 80
hidden: 8192
ffn_hidden: 28672
heads: 64
kv_heads: 8
vocab: 128256
norm_eps: 1.0e-5
rope_base: 500000
context_len: 8192

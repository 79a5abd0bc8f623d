# From Qwen2.5-72B's config.json, at the sequence length of its pre-training.
name: qwen25_72b
layers: 80
hidden: 8192
ffn_hidden: 29568
heads: 64
kv_heads: 8
vocab: 152064
qkv_bias: true
norm_eps: 1.0e-5
rope_base: 1000000
context_len: 4096

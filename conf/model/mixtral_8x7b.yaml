# From Mixtral-8x7B-v0.1's config.json. The sequence length is that of published training benchmarks.
name: mixtral_8x7b
layers: 32
hidden: 4096
ffn_hidden: 14336
heads: 32
kv_heads: 8
vocab: 32000
experts: 8
top_k: 2
norm_eps: 1.0e-5
rope_base: 1000000
router_loss_coeff: 0.02
context_len: 4096

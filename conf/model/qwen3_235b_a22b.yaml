# From Qwen3-235B-A22B's config.json, at the sequence length of its pre-training.
name: qwen3_235b_a22b
layers: 94
hidden: 4096
ffn_hidden: 12288
heads: 64
kv_heads: 4
head_dim: 128
qk_norm: true
vocab: 151936
experts: 128
top_k: 8
expert_ffn_hidden: 1536
norm_eps: 1.0e-6
rope_base: 1000000
router_normalized: true
router_loss_coeff: 0.001
context_len: 4096

# From Qwen3-30B-A3B's config.json, at the sequence length of its pre-training.
name: qwen3_30b_a3b
layers: 48
hidden: 2048
ffn_hidden: 6144
heads: 32
kv_heads: 4
head_dim: 128
qk_norm: true
vocab: 151936
experts: 128
top_k: 8
expert_ffn_hidden: 768
norm_eps: 1.0e-6
rope_base: 1000000
router_normalized: true
router_loss_coeff: 0.001
context_len: 4096

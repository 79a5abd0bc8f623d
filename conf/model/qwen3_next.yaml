# From Qwen3-Next-80B-A3B's config.json, at the sequence length of Qwen3's pre-training (arXiv 2505.09388).
name: qwen3_next
layers: 48
hidden: 2048
ffn_hidden: 5120
mixers: [gated_delta_net, gated_delta_net, gated_delta_net, attention]
heads: 16
kv_heads: 2
head_dim: 256
qk_norm: true
attention_gate: true
linear_key_heads: 16
linear_value_heads: 32
linear_key_dim: 128
linear_value_dim: 128
vocab: 151936
experts: 512
top_k: 10
expert_ffn_hidden: 512
shared_experts: 1
shared_expert_gate: true
norm_eps: 1.0e-6
rope_base: 10000000
rope_share: 0.25
router_normalized: true
router_loss_coeff: 0.001
context_len: 4096

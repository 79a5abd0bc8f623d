# From Kimi-K2-Instruct's config.json, at the sequence length of its pre-training (arXiv 2507.20534).
name: kimi_k2
layers: 61
hidden: 7168
ffn_hidden: 18432
heads: 64
head_dim: 192
v_head_dim: 128
latent_q_rank: 1536
latent_kv_rank: 512
latent_rope_dim: 64
vocab: 163840
experts: 384
top_k: 8
expert_ffn_hidden: 2048
shared_experts: 1
dense_layers: 1
context_len: 4096

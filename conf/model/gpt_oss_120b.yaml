# From gpt-oss-120b's config.json, at its initial_context_length. The experts are trained unquantised.
name: gpt_oss_120b
layers: 36
hidden: 2880
ffn_hidden: 2880
heads: 64
kv_heads: 8
head_dim: 64
qkv_bias: true
linear_bias: true
attention_sinks: true
sliding_window: 128
full_attention_every: 2
vocab: 201088
experts: 128
top_k: 4
context_len: 4096

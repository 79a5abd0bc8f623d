# GPT-3 (arXiv 2005.14165, table 2.1), with GPT-2's vocabulary.
name: gpt3_175b
layers: 96
hidden: 12288
ffn_hidden: 49152
heads: 96
vocab: 50257
tied_embeddings: true
gated_mlp: false
norm: layer
qkv_bias: true
linear_bias: true
learned_positions: 2048
dropout: true
context_len: 2048

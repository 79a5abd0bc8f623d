# From Llama-2-7b's config.json.
name: llama2_7b
layers: 32
hidden: 4096
ffn_hidden: 11008
heads: 32
vocab: 32000
norm_eps: 1.0e-5
rope_base: 10000
context_len: 4096

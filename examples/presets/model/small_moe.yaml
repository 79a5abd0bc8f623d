# A made-up mixture of experts. It has the layers and experts of examples/place/loads.csv.
name: small_moe
layers: 13
dense_layers: 1
hidden: 2048
ffn_hidden: 8192
heads: 16
vocab: 64000
experts: 32
top_k: 4
expert_ffn_hidden: 1024
context_len: 4096

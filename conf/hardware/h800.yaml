# NVIDIA H800 SXM: the H100's die with fewer NVLinks. Its other facts and its constants are taken as the H100's.
defaults: [h100, _self_]

name: h800
intra_node_gb_per_s: 200.0  # DeepSeek's DeepEP reaches about 160 of it

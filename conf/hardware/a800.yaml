# NVIDIA A800 SXM 80 GB: the A100 with fewer NVLinks. Its other facts and its constants are taken as the A100's.
defaults: [a100, _self_]

name: a800
intra_node_gb_per_s: 200.0  # 400 for both directions together; tweakers.net, news item 203182

# NVIDIA A100 SXM 40 GB. It takes the 80 GB card's constants, having no kernel measurements of its own.
defaults: [a100, _self_]

name: a100_40gb
hbm_gib: 39.5  # the total in PyTorch's out-of-memory messages
hbm_gb_per_s: 1555.0  # NeuSight's device file
host_memory_gib: 1024.0  # a DGX A100 320GB; unchecked

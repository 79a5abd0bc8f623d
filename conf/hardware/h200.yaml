# NVIDIA H200 SXM: the H100's die and links, with more and faster memory.
defaults: [h100, _self_]

name: h200
hbm_gib: 139.8  # 143,156 MiB in PyTorch's device properties
hbm_gb_per_s: 4800.0  # stas00/ml-engineering

gemm:  # fitted to the GEMM tables of NVIDIA's aiconfigurator
  launch_us: 4.0
  efficiency: 0.8
  tile_overhead_k: 100.0
  small_tile_penalty: 0.2
  partial_wave_cost: 0.6
  split_k_overhead_k: 1000.0
stream:  # fitted with the GEMMs
  launch_us: 4.0  # taken as a GEMM's
  efficiency: 0.8
attention:  # fitted to aiconfigurator's FlashAttention-3 tables and cudnn-frontend's benchmark
  launch_us: 10.0
  efficiency: 0.75
  backward_efficiency: 0.65
  softmax_dims: 30.0
  block_overhead_keys: 150.0
  tail_blocks: 0.5

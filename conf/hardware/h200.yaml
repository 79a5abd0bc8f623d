# NVIDIA H200 SXM: the H100's die and links, with more and faster memory.
defaults: [h100, _self_]

name: h200
hbm_gib: 139.8  # 143,156 MiB in PyTorch's device properties
hbm_gb_per_s: 4800.0  # stas00/ml-engineering
host_gb_per_s: 52.0  # as Azure's AI-benchmarking-guide measured it; stas00/ml-engineering found 55

gemm:  # fitted to the GEMM tables of NVIDIA's aiconfigurator
  launch_us: 2.952
  efficiency: 0.6924
  tile_overhead_k: 120.7
  small_tile_penalty: 0.01397
  partial_wave_cost: 1.0
  split_k_overhead_k: 6001.0
  burst_gain: 0.1963
  burst_us: 1310.0
stream:  # fitted with the GEMMs
  launch_us: 2.952 # taken as a GEMM's
  efficiency: 0.8073
attention:  # fitted to aiconfigurator's FlashAttention-3 tables and cudnn-frontend's benchmark
  launch_us: 12.5
  efficiency: 1.0
  backward_efficiency: 0.889
  softmax_dims: 108.0
  block_overhead_keys: 438.0
  tail_blocks: 0.198
  kv_passes: 5.07

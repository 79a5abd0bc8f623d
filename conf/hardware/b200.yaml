# NVIDIA B200 SXM. Facts are from stas00/ml-engineering unless noted.
name: b200
chip: b200
peak_tflops: 2250.0
fp8_peak_ratio: 2.0  # no fp8 GEMM was measured, so the fp8 constants are the H100's
compute_units: 148  # PyTorch's device properties
hbm_gib: 178.35  # 182,631 MiB in PyTorch's device properties
hbm_gb_per_s: 7700.0  # aiconfigurator's system file; others give 8,000
intra_node_gb_per_s: 900.0  # 18 NVLinks
in_switch_reduction: true
inter_node_gbit_per_device: 400.0  # as on AWS P6; aiconfigurator assumes 800
host_gb_per_s: 52.0  # not measured: the H200's, since DGX and HGX hosts also have PCIe 5 x16; unchecked
devices_per_host_link: 1  # a DGX B200; unchecked
host_memory_gib: 2048.0  # a DGX B200; unchecked
host_memory_gb_per_s: 717.0  # its two sockets with eight channels of DDR5-5600; unchecked

gemm:  # fitted to the GEMM tables of NVIDIA's aiconfigurator
  launch_us: 2.541
  efficiency: 0.6246
  tile_overhead_k: 43.59
  small_tile_penalty: 0.2459
  partial_wave_cost: 0.2948
  split_k_overhead_k: 1213.0
  burst_gain: 0.1503
  burst_us: 1278.0
stream:  # fitted with the GEMMs
  launch_us: 2.541 # taken as a GEMM's
  efficiency: 0.7669
attention:  # not measured: the H200's, with the efficiencies scaled as the two chips' GEMM efficiencies are
  launch_us: 12.5
  efficiency: 0.902
  backward_efficiency: 0.802
  softmax_dims: 108.0
  block_overhead_keys: 438.0
  tail_blocks: 0.198
  kv_passes: 5.07
links:  # fitted to aiconfigurator's NCCL tables
  launch_us: 7.567
  hop_us: 1.314
  pipeline_us: 11.17
  gather_efficiency: 0.8437
  all_reduce_efficiency: 0.9214
  all_to_all_efficiency: 0.7398
  pair_penalty: 0.4146
  in_switch_efficiency: 0.557
training:  # fitted to published training runs
  legacy_attention_slowdown: 3.302
  gemm_slowdown: 1.115
  attention_slowdown: 1.197
  pointwise_slowdown: 1.0
  fp8_slowdown: 1.0

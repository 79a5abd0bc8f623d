# NVIDIA B200 SXM. Facts are from stas00/ml-engineering unless noted.
name: b200
peak_tflops: 2250.0
fp8_peak_ratio: 2.0  # no fp8 GEMM was measured, so the fp8 constants are the H100's
compute_units: 148  # PyTorch's device properties
hbm_gib: 178.35  # 182,631 MiB in PyTorch's device properties
hbm_gb_per_s: 7700.0  # aiconfigurator's system file; others give 8,000
intra_node_gb_per_s: 900.0  # 18 NVLinks
in_switch_reduction: true
inter_node_gbit_per_device: 400.0  # as on AWS P6; aiconfigurator assumes 800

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
attention:  # not measured: the H200's, with the efficiencies scaled as the two chips' GEMM efficiencies are
  launch_us: 10.0
  efficiency: 0.75
  backward_efficiency: 0.65
  softmax_dims: 30.0
  block_overhead_keys: 150.0
  tail_blocks: 0.5
links:  # fitted to aiconfigurator's NCCL tables
  launch_us: 6.0
  hop_us: 1.0
  pipeline_us: 30.0
  gather_efficiency: 0.8
  all_reduce_efficiency: 0.8
  all_to_all_efficiency: 0.75
  pair_penalty: 0.2
  in_switch_efficiency: 0.7

# NVIDIA H100 SXM, on the eight-GPU NVSwitch board. Facts are from stas00/ml-engineering unless noted.
name: h100
chip: h100
peak_tflops: 989.0
fp8_peak_ratio: 2.0
compute_units: 132
hbm_gib: 79.18  # 81,079 MiB in PyTorch's device properties
hbm_gb_per_s: 3350.0
intra_node_gb_per_s: 450.0  # 18 NVLinks
in_switch_reduction: true
inter_node_gbit_per_device: 400.0
nic_port_gbit: 400.0  # NDR InfiniBand
host_gb_per_s: 51.0  # PCIe 5 x16, as Azure's AI-benchmarking-guide measured it
devices_per_host_link: 1  # a DGX H100; unchecked
host_memory_gib: 2048.0  # a DGX H100; unchecked
host_memory_gb_per_s: 614.0  # its two sockets with eight channels of DDR5-4800; unchecked

gemm:  # fitted to the GEMM tables of NVIDIA's aiconfigurator and Microsoft's Vidur
  launch_us: 2.925
  efficiency: 0.724
  tile_overhead_k: 131.8
  small_tile_penalty: 0.03982
  partial_wave_cost: 1.0
  split_k_overhead_k: 7777.0
  burst_gain: 0.1675
  burst_us: 1054.0
stream:  # fitted with the GEMMs
  launch_us: 2.925 # taken as a GEMM's
  efficiency: 0.811
attention:  # fitted to aiconfigurator's FlashAttention-3 tables
  launch_us: 13.4
  efficiency: 1.0
  backward_efficiency: 0.889  # the H200's ratio of backward to forward
  softmax_dims: 112.0
  block_overhead_keys: 403.0
  tail_blocks: 0.254
  kv_passes: 3.31
links:  # fitted to aiconfigurator's NCCL tables for the H100 and H200, and to SimuMax's nccl-tests log
  launch_us: 4.34
  hop_us: 0.8966
  pipeline_us: 10.53
  gather_efficiency: 0.85
  all_reduce_efficiency: 0.9702
  all_to_all_efficiency: 0.8271
  pair_penalty: 0.3159
  in_switch_efficiency: 0.6663
training:  # fitted to published training runs
  legacy_attention_slowdown: 1.996 # FlashAttention-2, over version 3
  gemm_slowdown: 0.8664
  attention_slowdown: 0.946
  pointwise_slowdown: 1.103
  fp8_slowdown: 0.814

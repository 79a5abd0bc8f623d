# Composed before every hardware file, which therefore needs only: name, peak_tflops, hbm_gib,
# hbm_gb_per_s, intra_node_gb_per_s and inter_node_gbit_per_device.
# In every preset, "unchecked" marks a figure from our own knowledge that we have not checked against a source.
chip: unknown
default_framework: megatron
fp8_peak_ratio: null
compute_units: 108  # the A100's
devices_per_node: 8
intra_node_topology: switch
in_switch_reduction: false
die_to_die_gb_per_s: null
nodes_per_supernode: 1
oversubscription: 1.0
host_gb_per_s: 26.0  # PCIe 4 x16, as FlagPerf and Azure's benchmarking guide measured it
devices_per_host_link: 1
host_memory_gib: 1024.0  # assumed
host_memory_gb_per_s: 410.0  # two sockets with eight channels of DDR4-3200

# The constants are the A100's, the chip with the most measurements, except where a comment says so.
gemm:  # fitted to the GEMM tables of NVIDIA's aiconfigurator and Microsoft's Vidur
  launch_us: 3.238
  efficiency: 0.8054
  tile_overhead_k: 167.3
  small_tile_penalty: 0.3276
  partial_wave_cost: 0.6854
  split_k_overhead_k: 1839.0
  burst_gain: 0.08638
  burst_us: 927.9
  fp8_efficiency: 0.814  # fitted on the H100
  quantise_passes: 2.238 # fitted on the H100
stream:  # fitted with the GEMMs, of which the thin ones are bound by memory
  launch_us: 3.238 # taken as a GEMM's
  efficiency: 0.7116
attention:  # fitted to aiconfigurator's attention tables and FlashAttention-2's benchmark figure
  launch_us: 9.42
  efficiency: 0.708
  backward_efficiency: 0.878
  softmax_dims: 48.0
  block_overhead_keys: 188.0
  tail_blocks: 0.455
  kv_passes: 2.14
links:  # fitted to aiconfigurator's NCCL tables, and to nccl-tests logs of SuperBench and vTrain
  launch_us: 8.28
  hop_us: 0.912
  pipeline_us: 25.59
  gather_efficiency: 0.7943
  all_reduce_efficiency: 0.8396
  in_switch_efficiency: 0.686  # fitted on the H100
  all_to_all_efficiency: 0.7916
  send_efficiency: 0.7895 # fitted to Vidur's send_recv tables
  pair_penalty: 0.1929
  # Fitted to multi-node logs of A100, H100, H200 and B200 clusters, published by Argonne (Sophia),
  # Meta, Oracle, Google, KeitaW, Stas Bekman and Vidur.
  network_launch_us: 15.77
  network_hop_us: 3.051
  network_pipeline_us: 39.47
  nic_efficiency: 0.9698
  tree_steps: 125.0  # fitted to the step times of published training runs
training:  # fitted to published training runs, for each chip that has any
  gemm_slowdown: 1.0
  attention_slowdown: 1.0
  legacy_attention_slowdown: 1.0
  pointwise_slowdown: 1.0
  fp8_slowdown: 1.0

# Composed before every hardware file, which therefore needs only: name, peak_tflops, hbm_gib,
# hbm_gb_per_s, intra_node_gb_per_s and inter_node_gbit_per_device.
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

# The constants are the A100's, the chip with the most measurements, except where a comment says so.
gemm:  # fitted to the GEMM tables of NVIDIA's aiconfigurator and Microsoft's Vidur
  launch_us: 3.23
  efficiency: 0.807
  tile_overhead_k: 168.0
  small_tile_penalty: 0.331
  partial_wave_cost: 0.682
  split_k_overhead_k: 1850.0
  burst_gain: 0.0844
  burst_us: 933.0
  fp8_efficiency: 0.811  # fitted on the H100
  quantise_passes: 2.25  # fitted on the H100
stream:  # fitted with the GEMMs, of which the thin ones are bound by memory
  launch_us: 3.23  # taken as a GEMM's
  efficiency: 0.71
attention:  # fitted to aiconfigurator's attention tables and FlashAttention-2's benchmark figure
  launch_us: 9.42
  efficiency: 0.708
  backward_efficiency: 0.878
  softmax_dims: 48.0
  block_overhead_keys: 188.0
  tail_blocks: 0.455
  kv_passes: 2.14
links:  # fitted to aiconfigurator's NCCL tables, and to nccl-tests logs of SuperBench and vTrain
  launch_us: 8.23
  hop_us: 0.916
  pipeline_us: 25.7
  gather_efficiency: 0.794
  all_reduce_efficiency: 0.839
  in_switch_efficiency: 0.686  # fitted on the H100
  all_to_all_efficiency: 0.792
  send_efficiency: 0.784  # fitted to Vidur's send_recv tables
  pair_penalty: 0.192
  # Fitted to multi-node logs of A100, H100, H200 and B200 clusters, published by Argonne (Sophia),
  # Meta, Oracle, Google, KeitaW, Stas Bekman and Vidur.
  network_launch_us: 15.8
  network_hop_us: 3.05
  network_pipeline_us: 40.5
  nic_efficiency: 0.97
  tree_steps: 125.0  # fitted to the step times of published training runs
training:  # fitted to published training runs, for each chip that has any
  gemm_slowdown: 1.0
  attention_slowdown: 1.0
  legacy_attention_slowdown: 1.0
  pointwise_slowdown: 1.0
  fp8_slowdown: 1.0

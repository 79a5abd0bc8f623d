# Composed before every hardware file, which therefore needs only: name, peak_tflops, hbm_gib,
# hbm_gb_per_s, intra_node_gb_per_s and inter_node_gbit_per_device.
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
  launch_us: 4.0
  efficiency: 0.8
  tile_overhead_k: 100.0
  small_tile_penalty: 0.2
  partial_wave_cost: 0.6
  split_k_overhead_k: 1000.0
  fp8_efficiency: 0.85  # fitted on the H100
  quantise_passes: 2.0  # fitted on the H100
stream:  # fitted with the GEMMs, of which the thin ones are bound by memory
  launch_us: 4.0  # taken as a GEMM's
  efficiency: 0.8
attention:  # fitted to aiconfigurator's attention tables and FlashAttention-2's benchmark figure
  launch_us: 10.0
  efficiency: 0.75
  backward_efficiency: 0.7
  softmax_dims: 30.0
  block_overhead_keys: 150.0
  tail_blocks: 0.5
links:  # fitted to aiconfigurator's NCCL tables, and to nccl-tests logs of SuperBench and vTrain
  launch_us: 8.0
  hop_us: 1.0
  pipeline_us: 30.0
  gather_efficiency: 0.8
  all_reduce_efficiency: 0.8
  in_switch_efficiency: 0.7  # fitted on the H100
  all_to_all_efficiency: 0.75
  send_efficiency: 0.78  # fitted to Vidur's send_recv tables
  pair_penalty: 0.2
  # Fitted to multi-node logs of A100, H100, H200 and B200 clusters, published by Argonne (Sophia),
  # Meta, Oracle, Google, KeitaW, Stas Bekman and Vidur.
  network_launch_us: 20.0
  network_hop_us: 3.0
  network_pipeline_us: 50.0
  nic_efficiency: 0.92
  tree_steps: 125.0  # fitted to the step times of published training runs

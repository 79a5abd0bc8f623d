# Calibrated from the preset a100, to 3 rows of runs in runs.csv, 12 collectives in all_reduce.log. Mean
# error: step time 74.2% to 3.2%; allocated memory 14.3% to 0.6%; collective 32.8% to 0.1%. Values with no
# comment are that preset's.
format_version: 1
name: kept
chip: a100
default_framework: kept # was megatron
peak_tflops: 312.0
fp8_peak_ratio: null
compute_units: 108
hbm_gib: 79.25
hbm_gb_per_s: 2039.0
devices_per_node: 8
intra_node_gb_per_s: 300.0
intra_node_topology: switch
in_switch_reduction: false
die_to_die_gb_per_s: null
nodes_per_supernode: 1
inter_node_gbit_per_device: 97.85 # was 200.0
oversubscription: 1.0
nic_port_gbit: 200.0
host_gb_per_s: 26.0
devices_per_host_link: 2
host_memory_gib: 2048.0
host_memory_gb_per_s: 410.0
gemm:
  launch_us: 3.238
  efficiency: 0.8054
  tile_overhead_k: 167.3
  small_tile_penalty: 0.3276
  partial_wave_cost: 0.6854
  split_k_overhead_k: 1839.0
  burst_gain: 0.08638
  burst_us: 927.9
  fp8_efficiency: 0.814
  quantise_passes: 2.238
attention:
  launch_us: 9.42
  efficiency: 0.708
  backward_efficiency: 0.878
  softmax_dims: 48.0
  block_overhead_keys: 188.0
  tail_blocks: 0.455
  kv_passes: 2.14
stream:
  launch_us: 3.238
  efficiency: 0.7116
links:
  launch_us: 8.28
  hop_us: 0.912
  pipeline_us: 25.59
  gather_efficiency: 0.7943
  all_reduce_efficiency: 0.8396
  in_switch_efficiency: 0.686
  all_to_all_efficiency: 0.7916
  send_efficiency: 0.7895
  pair_penalty: 0.1929
  network_launch_us: 16.37 # was 15.77
  network_hop_us: 3.87 # was 3.051
  network_pipeline_us: 43.99 # was 39.47
  nic_efficiency: 0.9698
  tree_steps: 125.0
training:
  gemm_slowdown: 0.9714
  attention_slowdown: 0.8937
  legacy_attention_slowdown: 1.0
  pointwise_slowdown: 0.9939
  fp8_slowdown: 1.0

# Calibrated from the preset h100, to 3 rows of runs in runs.csv, 12 collectives in all_reduce.log. Mean
# error: step time 33.1% to 3.2%; allocated memory 18.1% to 1.7%; collective 46.8% to 0.1%. Values with no
# comment are that preset's.
format_version: 1
name: kept
chip: h100
default_framework: kept # was megatron
peak_tflops: 989.0
fp8_peak_ratio: 2.0
compute_units: 132
hbm_gib: 79.18
hbm_gb_per_s: 3350.0
devices_per_node: 8
intra_node_gb_per_s: 450.0
intra_node_topology: switch
in_switch_reduction: true
die_to_die_gb_per_s: null
nodes_per_supernode: 1
inter_node_gbit_per_device: 52.18 # was 400.0
oversubscription: 1.0
gemm:
  launch_us: 2.925
  efficiency: 0.724
  tile_overhead_k: 131.8
  small_tile_penalty: 0.03982
  partial_wave_cost: 1.0
  split_k_overhead_k: 7777.0
  burst_gain: 0.1675
  burst_us: 1054.0
  fp8_efficiency: 0.814
  quantise_passes: 2.238
attention:
  launch_us: 13.4
  efficiency: 1.0
  backward_efficiency: 0.889
  softmax_dims: 112.0
  block_overhead_keys: 403.0
  tail_blocks: 0.254
  kv_passes: 3.31
stream:
  launch_us: 2.925
  efficiency: 0.811
links:
  launch_us: 4.34
  hop_us: 0.8966
  pipeline_us: 10.53
  gather_efficiency: 0.85
  all_reduce_efficiency: 0.9702
  in_switch_efficiency: 0.6663
  all_to_all_efficiency: 0.8271
  send_efficiency: 0.7895
  pair_penalty: 0.3159
  network_launch_us: 16.51 # was 15.77
  network_hop_us: 3.865 # was 3.051
  network_pipeline_us: 43.95 # was 39.47
  nic_efficiency: 0.9698
  tree_steps: 125.0
training:
  gemm_slowdown: 0.9953
  attention_slowdown: 1.026
  legacy_attention_slowdown: 2.0
  pointwise_slowdown: 0.9086
  fp8_slowdown: 0.8239

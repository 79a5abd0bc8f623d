format_version: 1
origin:
  version: 0.1.0
  seed: 0
  presets:
    model: gemms
    hardware: a100
    framework: generic
    backend: astra
  sha256:
    /PROJECT/examples/gemms/mat_dims.txt: 28869f2500f3ff7b783ab24adbffaeb1ced1f7ee978c0113cbd881427cac32f8
devices: 8
train:
  global_batch: 512
  seq_len: 16384
  dtype: bf16
routing:
  loads: null
  skew: 1.0
  seed: 0
model:
  kind: gemms
  path: /PROJECT/examples/gemms/mat_dims.txt
  order: null
hardware:
  name: a100
  chip: a100
  default_framework: megatron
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
  inter_node_gbit_per_device: 200.0
  oversubscription: 1.0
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
    network_launch_us: 15.77
    network_hop_us: 3.051
    network_pipeline_us: 39.47
    nic_efficiency: 0.9698
    tree_steps: 125.0
  training:
    gemm_slowdown: 1.021
    attention_slowdown: 1.148
    legacy_attention_slowdown: 1.0
    pointwise_slowdown: 0.8744
    fp8_slowdown: 1.0
framework:
  name: generic
  flash_attention: true
  legacy_attention: false
  fused_norm: true
  split_loss: false
  compiled: false
  tp_overlap: false
  dp_overlap: false
  gather_overlap: true
  zero_prefetch: true
  p2p_overlap: true
  deepep: false
  ep_overlap: false
  selective:
  - attention
  - norm
  - expert_activation
  - latent
  gradient_bytes: 2
  optimizer_bytes: 12
  reuse_fp32_param: false
  zero_scatters: true
  reduce_bytes: 2
  pass_reduce_bytes: 2
  bucket_params: 40000000
  vocab_multiple: 128
  stages_by_weights: false
  time:
    gemm_slowdown: 1.02
    attention_slowdown: 1.135
    pointwise_slowdown: 1.177
    compiled_pointwise_share: 0.496
    unfused_norm_bytes: 52.55
    score_bytes: 11.55
    logit_bytes: 57.35
    shuffle_bytes: 10.59
    accumulate_bytes: 7.098
    optimizer_bytes: 29.73
    host_kernel_us: 96.43
    host_collective_us: 59.21
    layer_comm_overhead: 0.1534
    layer_network_overhead: 0.1401
    data_comm_overhead: 0.4529
    collective_wait_us: 8.204
    network_wait_us: 15.9
    overlap_exposed_share: 0.2635
    pipelined_exposed_share: 0.3199
    stall_us: 0.0
    handoff_us: 166.0
    step_ms: 10.03
  memory:
    saved_factor: 1.291
    unfused_norm_bytes: 5.054
    logit_bytes: 15.2
    weight_buffer_bytes: 2.059
    fragmentation_share: 0.02796
    runtime_gib: 1.565
  launch:
    splits:
    - RC
    - CR
    least_cr_degree: 1
    cr_overlap: true
    cp_needs_flash: false
    paired_shards: false
    split_mtp: true
    overlap_with_etp: true
    tensor_parallel: true
    padded_sequence: true
    cp_algos:
    - ring
    - ulysses
    ulysses_copies_kv: true
    shared_query_groups: true
    folded_experts: false
    expert_parallel: true
    expert_tensor_parallel: true
    expert_copies: true
    schedules: null
    bare_schedules: []
    uneven_stages: true
    tied_pipeline: true
    whole_rounds: false
    interleaved_pair: true
    short_pipeline: true
    zero:
    - 0
    - 1
    - 2
    - 3
    zero_with_pipeline:
    - 0
    - 1
    - 2
    - 3
    recompute:
    - none
    - selective
    - full
    partial_recompute:
    - selective
    - full
  accuracy:
    chips: []
    dense_error: 0.1024
    experts_error: 0.3022
    unvalidated_error: 0.2056
    ranking_error: 0.04177
    memory_error: 0.08671
backend:
  name: astra
  system: null
  network: null
  congestion: false
  binary: null
  ns3_config: null
  timeout_s: 600.0
parallelism: {}

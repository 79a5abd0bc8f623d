format_version: 1
origin:
  version: 0.2.0
  seed: 0
  presets:
    model: hf
    hardware: a100
    framework: megatron
    backend: analytical
  sha256:
    /PROJECT/examples/models/config.json: 4361f9fb16104bc18a5d9bdc9543f0698cbf18b922f8ae07940729c2a555bf0b
devices: 8
train:
  global_batch: 512
  seq_len: 4096
  dtype: bf16
  document_len: null
  optimizer: adam
  lora_rank: null
  lora_targets: all
  base_dtype: bf16
routing:
  loads: null
  skew: null
  seed: 0
  balancing: null
  capacity_factor: null
  padded: false
  megatron: null
  spread:
    aux_loss_lasting: 0.126
    bias_lasting: 0.00892
    aux_loss_changing: 0.0409
    bias_changing: 0.0325
    sparsity_power: 0.556
    doubling_tokens: 3980.0
    variance_power: 1.46
    drift: 0.27
model:
  kind: hf
  path: /PROJECT/examples/models/config.json
  layers: null
  mtp_layers: 0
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
    network_launch_us: 15.77
    network_hop_us: 3.051
    network_pipeline_us: 39.47
    nic_efficiency: 0.9698
    tree_steps: 125.0
  training:
    gemm_slowdown: 0.9714
    attention_slowdown: 0.8937
    legacy_attention_slowdown: 1.0
    pointwise_slowdown: 0.9939
    fp8_slowdown: 1.0
framework:
  name: megatron
  flash_attention: true
  legacy_attention: false
  fused_norm: true
  split_loss: true
  compiled: false
  dp_overlap: true
  gather_overlap: true
  zero_prefetch: false
  p2p_overlap: true
  selective:
  - attention
  - norm
  - expert_activation
  - latent
  gradient_bytes: 4
  optimizer_bytes: 12
  reuse_fp32_param: false
  chunked_loss: false
  offload_overlap: true
  reshard_after_backward: false
  zero_scatters: true
  reduce_bytes: 4
  pass_reduce_bytes: 2
  bucket_params: 40000000
  bucket_params_per_rank: 1000000
  vocab_multiple: 128
  stages_by_weights: false
  time:
    gemm_slowdown: 1.04
    attention_slowdown: 1.111
    pointwise_slowdown: 1.136
    compiled_pointwise_share: 0.8714
    unfused_norm_bytes: 55.68
    score_bytes: 7.881
    logit_bytes: 40.8
    shuffle_bytes: 18.96
    accumulate_bytes: 4.098
    optimizer_bytes: 60.0
    host_kernel_us: 108.2
    host_collective_us: 164.4
    layer_comm_overhead: 0.07766
    layer_network_overhead: 0.05438
    data_comm_overhead: 0.0998
    collective_wait_us: 7.164
    network_wait_us: 12.06
    overlap_exposed_share: 0.1372
    pipelined_exposed_share: 0.2841
    stall_us: 0.0
    handoff_us: 118.4
    step_ms: 40.0
    ring_step_us: 1.006
    straggler_share: 0.03
    expert_overlap_exposed_share: 0.6154
    router_launches: 10.62
    expert_launches: 0.4274
    host_copy_slowdown: 1.575
    host_update_slowdown: 1.014
  memory:
    keeps:
    - ring_steps
    expert_output_bytes: 0.0
    loss_saved_bytes: 4.0
    loss_peak_bytes: 6.0
    fp32_gradients: false
    fp32_shards: false
    lazy_gradients: false
    dummy_gradients: true
    fp8_weights: true
    bf16_optimizer: false
    activation_correction: 1.0
    workspace_correction: 1.0
    fragmentation_share: 0.03
    routed_fragmentation_share: 0.0117
    runtime_gib: 1.2
    host_reserve_share: 0.1
    saved_factor: null
    unfused_norm_bytes: null
    logit_bytes: null
    weight_buffer_bytes: null
  launch:
    trainer: megatron
    splits:
    - RC
    least_cr_degree: 1
    cr_overlap: true
    cp_needs_flash: true
    paired_shards: false
    split_mtp: true
    overlap_with_etp: true
    tensor_parallel: true
    padded_sequence: false
    cp_algos:
    - ring
    - ulysses
    ulysses_copies_kv: false
    shared_query_groups: true
    folded_experts: true
    expert_parallel: true
    expert_tensor_parallel: true
    expert_copies: false
    schedules:
    - 1f1b
    - interleaved
    bare_schedules: []
    uneven_stages: true
    tied_pipeline: true
    whole_rounds: true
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
    recompute:
    - none
    - selective
    - full
    partial_recompute:
    - full
    offloads:
    - optimizer
    - activations
    - optimizer+activations
    hybrid_sharding: true
    overlap_with_sync: true
    overlap_with_recompute: false
  accuracy:
    chips:
    - a100
    - b200
    - gb200
    - gh200
    - h100
    dense_error: 0.1958
    experts_error: 0.424
    unvalidated_error: 0.5021
    ranking_error: 0.05017
    memory_error: 0.04
    traffic_error: 0.7408
    scale_error: 0.09991
    calibrated_error: 0.1961
    most_devices: 4096
  switches:
    tp_overlap_chips:
    - a100
    - h100
    - h20
    - b200
    - ascend_910b
    - ascend_910c
    tp_overlap_buffers: 10
    deepep_chips:
    - h100
    - h20
    - b200
    deepep_sms: 20
    deepep_node_queue_tokens: 288
    deepep_network_queue_tokens: 128
backend:
  name: analytical
  system: null
  network: null
  congestion: false
  binary: null
  ns3_config: null
  timeout_s: 600.0
parallelism: {}

# Calibrated from the preset megatron, to 3 rows of runs in runs.csv, 12 collectives in all_reduce.log. Mean
# error: step time 74.2% to 3.2%; allocated memory 14.3% to 0.6%; collective 32.8% to 0.1%. Values with no
# comment are that preset's.
format_version: 1
name: kept
flash_attention: true
legacy_attention: false
fused_norm: true
split_loss: true
compiled: false
tp_overlap: false
dp_overlap: true
gather_overlap: true
zero_prefetch: false
p2p_overlap: true
deepep: false
ep_overlap: false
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
  gemm_slowdown: 0.5482 # was 1.04
  attention_slowdown: 0.6045 # was 1.111
  pointwise_slowdown: 0.6126 # was 1.136
  compiled_pointwise_share: 0.8714
  unfused_norm_bytes: 55.68
  score_bytes: 7.881
  logit_bytes: 40.8
  shuffle_bytes: 18.96
  accumulate_bytes: 4.098
  optimizer_bytes: 60.0
  host_kernel_us: 58.11 # was 108.2
  host_collective_us: 88.29 # was 164.4
  layer_comm_overhead: 0.01 # was 0.07766
  layer_network_overhead: 0.01 # was 0.05438
  data_comm_overhead: 0.01 # was 0.0998
  collective_wait_us: 3.847 # was 7.164
  network_wait_us: 6.477 # was 12.06
  overlap_exposed_share: 0.1372
  pipelined_exposed_share: 0.2841
  stall_us: 0.0
  handoff_us: 63.59 # was 118.4
  step_ms: 21.48 # was 40.0
  ring_step_us: 0.5403 # was 1.006
  straggler_share: 0.03
  expert_overlap_exposed_share: 0.6154
  router_launches: 10.62
  expert_launches: 0.4274
  host_copy_slowdown: 1.0 # was 1.575
  host_update_slowdown: 1.0 # was 1.014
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
  activation_correction: 1.403 # was 1.0
  workspace_correction: 1.004 # was 1.0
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
  chips: # was [a100,b200,gb200,gh200,h100]
    - a100
  dense_error: 0.1958
  experts_error: 0.424
  unvalidated_error: 0.5021
  ranking_error: 0.05017
  memory_error: 0.04
  traffic_error: 0.0 # was 0.7408
  scale_error: 0.09991
  calibrated_error: 0.1961
  most_devices: 64 # was 4096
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

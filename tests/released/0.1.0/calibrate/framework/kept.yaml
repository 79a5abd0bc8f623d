# Calibrated from the preset megatron, to 3 rows of runs in runs.csv, 12 collectives in all_reduce.log. Mean
# error: step time 72.4% to 2.5%; allocated memory 18.1% to 1.7%; collective 32.8% to 0.1%. Values with no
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
zero_scatters: true
reduce_bytes: 4
pass_reduce_bytes: 2
bucket_params: 40000000
vocab_multiple: 128
stages_by_weights: false
time:
  gemm_slowdown: 0.5568 # was 1.03
  attention_slowdown: 0.6149 # was 1.102
  pointwise_slowdown: 0.4928 # was 0.8926
  compiled_pointwise_share: 0.496
  unfused_norm_bytes: 52.55
  score_bytes: 11.55
  logit_bytes: 61.72
  shuffle_bytes: 8.627
  accumulate_bytes: 6.31
  optimizer_bytes: 30.16
  host_kernel_us: 60.54 # was 110.0
  host_collective_us: 33.34 # was 60.58
  layer_comm_overhead: 0.01 # was 0.2014
  layer_network_overhead: 0.01 # was 0.05584
  data_comm_overhead: 0.01 # was 0.1224
  collective_wait_us: 4.515 # was 8.204
  network_wait_us: 5.884 # was 10.69
  overlap_exposed_share: 0.1551
  pipelined_exposed_share: 0.3344
  stall_us: 0.0
  handoff_us: 87.46 # was 158.9
  step_ms: 10.45 # was 18.99
memory:
  saved_factor: 1.378 # was 0.8659
  unfused_norm_bytes: 5.054
  logit_bytes: 5.915 # was 6.03
  weight_buffer_bytes: 3.04
  fragmentation_share: 0.02796
  runtime_gib: 1.565
launch:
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
accuracy:
  chips:
    - b200
    - h100
  dense_error: 0.1024
  experts_error: 0.3022
  unvalidated_error: 0.2056
  ranking_error: 0.04177
  memory_error: 0.08671

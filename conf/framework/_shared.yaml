# What every framework file starts from. docs/model.md gives each key's place in the formulas.
flash_attention: true
legacy_attention: false
fused_norm: true
split_loss: true
compiled: false
tp_overlap: false
dp_overlap: true
gather_overlap: true
p2p_overlap: true
deepep: false
ep_overlap: false
selective: [attention, norm, expert_activation, latent]
gradient_bytes: 4
optimizer_bytes: 12
zero_scatters: true
reduce_bytes: 4
bucket_params: 40000000 # Megatron-Core's default bucket
stages_by_weights: false
vocab_multiple: 128 # Megatron's --make-vocab-size-divisible-by

# `time` and `memory`, here and in each framework's file, are fitted to the published training runs that
# docs/accuracy.md lists, starting from priors.yaml.
time:
  gemm_slowdown: 1.0
  attention_slowdown: 1.1
  pointwise_slowdown: 1.06
  compiled_pointwise_share: 0.48
  unfused_norm_bytes: 37.0
  score_bytes: 11.0
  logit_bytes: 45.0
  shuffle_bytes: 20.0
  accumulate_bytes: 4.0
  optimizer_bytes: 30.0
  host_kernel_us: 100.0
  host_collective_us: 60.0
  layer_comm_overhead: 0.2
  layer_network_overhead: 0.3
  data_comm_overhead: 0.3
  collective_wait_us: 10.0
  network_wait_us: 20.0
  overlap_exposed_share: 0.25
  pipelined_exposed_share: 0.4
  stall_us: 0.0
  handoff_us: 150.0
  step_ms: 10.0
memory:
  saved_factor: 1.0
  unfused_norm_bytes: 5.0
  logit_bytes: 5.1
  weight_buffer_bytes: 2.9
  fragmentation_share: 0.04
  runtime_gib: 1.8

# No limits: each framework narrows these.
launch:
  splits: [RC, CR]
  least_cr_degree: 1
  tensor_parallel: true
  padded_sequence: true
  cp_algos: [ring, ulysses]
  ulysses_copies_kv: true
  shared_query_groups: true
  folded_experts: false
  expert_parallel: true
  expert_tensor_parallel: true
  expert_copies: true
  schedules: [1f1b, interleaved, interleaved_low_memory, gpipe, zb_h1, zb_v, dualpipe, dualpipe_v]
  bare_schedules: []
  uneven_stages: true
  tied_pipeline: true
  whole_rounds: false
  interleaved_pair: true
  short_pipeline: true
  zero: [0, 1, 2, 3]
  zero_with_pipeline: [0, 1, 2, 3]
  recompute: [none, selective, full]
  partial_recompute: [selective, full]

# Measured by the same fit, on runs that it held out.
accuracy:
  chips: []
  dense_error: 0.1
  experts_error: 0.2
  unvalidated_error: 0.2
  ranking_error: 0.05
  memory_error: 0.05

# What every framework file starts from. docs/model.md gives each key's place in the formulas.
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
selective: [attention, norm, expert_activation, latent]
gradient_bytes: 4
optimizer_bytes: 12
zero_scatters: true
reduce_bytes: 4
pass_reduce_bytes: 2
bucket_params: 40000000 # Megatron-Core's default bucket
stages_by_weights: false
vocab_multiple: 128 # Megatron's --make-vocab-size-divisible-by

# `time` and `memory`, here and in each framework's file, are fitted to the published training runs that
# docs/accuracy.md lists, starting from priors.yaml.
time:
  gemm_slowdown: 1.013
  attention_slowdown: 1.143
  pointwise_slowdown: 1.042
  compiled_pointwise_share: 0.4986
  unfused_norm_bytes: 53.21
  score_bytes: 11.54
  logit_bytes: 55.77
  shuffle_bytes: 10.59
  accumulate_bytes: 7.046
  optimizer_bytes: 29.54
  host_kernel_us: 95.86
  host_collective_us: 59.01
  layer_comm_overhead: 0.1466
  layer_network_overhead: 0.144
  data_comm_overhead: 0.3941
  collective_wait_us: 8.249
  network_wait_us: 16.96
  overlap_exposed_share: 0.2851
  pipelined_exposed_share: 0.3109
  stall_us: 0.0
  handoff_us: 158.3
  step_ms: 9.737
memory:
  saved_factor: 1.067
  unfused_norm_bytes: 4.834
  logit_bytes: 8.757
  weight_buffer_bytes: 2.633
  fragmentation_share: 0.04165
  runtime_gib: 1.797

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
  dense_error: 0.0708
  experts_error: 0.2797
  unvalidated_error: 0.0708
  ranking_error: 0.1347
  memory_error: 0.0585

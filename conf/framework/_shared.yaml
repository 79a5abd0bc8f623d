# What every framework file starts from. simlib/spec/framework.py explains each key.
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
reuse_fp32_param: false
chunked_loss: false
offload_overlap: true
reshard_after_backward: false
zero_scatters: true
reduce_bytes: 4
pass_reduce_bytes: 2
bucket_params: 40000000 # Megatron-Core's default bucket
stages_by_weights: false
vocab_multiple: 128 # Megatron's --make-vocab-size-divisible-by

# `time`, here and in each framework's file, is fitted to the published training runs that
# docs/accuracy.md lists, starting from priors.yaml.
time:
  gemm_slowdown: 1.016
  attention_slowdown: 1.05
  pointwise_slowdown: 1.1
  compiled_pointwise_share: 0.8714
  unfused_norm_bytes: 55.68
  score_bytes: 7.881
  logit_bytes: 43.63
  shuffle_bytes: 35.02
  accumulate_bytes: 3.762
  optimizer_bytes: 43.35
  host_kernel_us: 89.55
  host_collective_us: 107.1
  layer_comm_overhead: 0.1061
  layer_network_overhead: 0.05994
  data_comm_overhead: 0.1812
  collective_wait_us: 7.164
  network_wait_us: 12.06
  overlap_exposed_share: 0.178
  pipelined_exposed_share: 0.2841
  expert_overlap_exposed_share: 0.6154
  stall_us: 0.0
  handoff_us: 118.4
  step_ms: 7.333
  ring_step_us: 1.006
  straggler_share: 0.03
  router_launches: 11.76
  expert_launches: 1.338
  host_copy_slowdown: 1.575
  host_update_slowdown: 1.014
# Counted from each stack's source; these are the values of most stacks. Only fragmentation and the runtime are fitted.
memory:
  keeps: [gate_activation] # silu(gate) * up, as two operators
  expert_output_bytes: 2 # an input of output * router weight
  loss_saved_bytes: 4 # PyTorch's cross-entropy saves the log-softmax, in fp32
  loss_peak_bytes: 12 # and its backward pass holds the gradients of that and of its input
  fp32_gradients: false
  fp32_shards: false
  lazy_gradients: false
  dummy_gradients: false
  fp8_weights: false
  bf16_optimizer: false
  activation_correction: 1.0
  workspace_correction: 1.0
  fragmentation_share: 0.03
  routed_fragmentation_share: 0.0117
  runtime_gib: 1.2
  host_reserve_share: 0.1 # a margin, not fitted

# Read from the libraries' source, and not fitted.
switches:
  tp_overlap_chips: [a100, h100, h20, b200, ascend_910b, ascend_910c]
  tp_overlap_buffers: 1 # a workspace for the gather, taken to be all that async TP and CoC keep
  deepep_chips: [h100, h20, b200] # Hopper and later
  deepep_sms: 20 # Megatron's default
  deepep_node_queue_tokens: 288 # DeepEP's default configurations, up to 64 ranks
  deepep_network_queue_tokens: 128

# Each framework narrows these, and names the offloads and the hybrid sharding that it has.
launch:
  splits: [RC, CR]
  least_cr_degree: 1
  cr_overlap: true
  cp_needs_flash: false
  paired_shards: false
  split_mtp: true
  overlap_with_etp: true
  overlap_with_sync: true
  tensor_parallel: true
  padded_sequence: true
  cp_algos: [ring, ulysses]
  ulysses_copies_kv: true
  shared_query_groups: true
  folded_experts: false
  expert_parallel: true
  expert_tensor_parallel: true
  expert_copies: true
  schedules: null # all of them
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
  offloads: []
  hybrid_sharding: false

# Measured by the same fit, on runs that it held out.
accuracy:
  chips: []
  dense_error: 0.1958
  experts_error: 0.424
  unvalidated_error: 0.5021
  traffic_error: 0.7408
  scale_error: 0.09991
  calibrated_error: 0.1961
  most_devices: 1
  ranking_error: 0.05017
  memory_error: 0.1138

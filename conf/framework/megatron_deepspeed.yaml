# Megatron-DeepSpeed: Megatron's layers under DeepSpeed's pipeline engine and ZeRO.
name: megatron_deepspeed
flash_attention: false
dp_overlap: false
zero_prefetch: true
zero_scatters: false
selective: [attention]
gradient_bytes: 2
reduce_bytes: 2
launch:
  padded_sequence: false
  splits: [RC]
  cp_algos: [ulysses]
  shared_query_groups: false
  schedules: [1f1b]
  zero_with_pipeline: [0, 1]
  partial_recompute: []
  folded_experts: true
  expert_copies: false
time:
  gemm_slowdown: 1.002
  attention_slowdown: 1.143
  pointwise_slowdown: 0.7984
  logit_bytes: 51.9
  shuffle_bytes: 10.59
  accumulate_bytes: 5.852
  optimizer_bytes: 26.73
  host_kernel_us: 59.0
  host_collective_us: 53.68
  layer_comm_overhead: 0.1856
  layer_network_overhead: 0.09352
  data_comm_overhead: 0.4648
  network_wait_us: 16.64
  overlap_exposed_share: 0.2893
  pipelined_exposed_share: 0.3109
  handoff_us: 157.5
  step_ms: 4.494
memory:
  saved_factor: 1.067
  logit_bytes: 8.757
  weight_buffer_bytes: 2.633
accuracy:
  chips:
  - a100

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
  attention_slowdown: 1.142
  pointwise_slowdown: 0.8035
  logit_bytes: 53.1
  shuffle_bytes: 10.63
  accumulate_bytes: 5.804
  optimizer_bytes: 26.88
  host_kernel_us: 58.86
  host_collective_us: 53.97
  layer_comm_overhead: 0.1925
  layer_network_overhead: 0.09344
  data_comm_overhead: 0.5121
  network_wait_us: 15.6
  overlap_exposed_share: 0.2649
  pipelined_exposed_share: 0.32
  handoff_us: 165.8
  step_ms: 4.596
memory:
  saved_factor: 1.066
  logit_bytes: 8.252
  weight_buffer_bytes: 2.204
accuracy:
  chips: [a100]

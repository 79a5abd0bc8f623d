# Megatron-LM of 2021 and 2022: no flash attention, no context parallelism, no overlapped sync.
name: megatron_legacy
flash_attention: false
dp_overlap: false
selective: [attention]
gradient_bytes: 2
reduce_bytes: 2
launch:
  padded_sequence: false
  splits: [RC]
  cp_algos: []
  shared_query_groups: false
  uneven_stages: false
  schedules: [1f1b, interleaved]
  interleaved_pair: false
  whole_rounds: true
  zero: [0, 1]
  zero_with_pipeline: [0, 1]
  partial_recompute: [full]
  folded_experts: true
  expert_copies: false
  expert_parallel: false
time:
  gemm_slowdown: 0.9811
  attention_slowdown: 1.143
  pointwise_slowdown: 0.8377
  logit_bytes: 54.98
  shuffle_bytes: 10.59
  accumulate_bytes: 5.279
  optimizer_bytes: 29.05
  host_kernel_us: 94.34
  host_collective_us: 58.91
  layer_comm_overhead: 0.129
  layer_network_overhead: 0.144
  data_comm_overhead: 1.131
  network_wait_us: 17.33
  overlap_exposed_share: 0.2859
  pipelined_exposed_share: 0.3109
  handoff_us: 154.0
  step_ms: 9.303
memory:
  saved_factor: 1.067
  logit_bytes: 8.757
  weight_buffer_bytes: 2.633
accuracy:
  chips:
  - a100

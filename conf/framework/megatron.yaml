# Megatron-Core 0.20 with Transformer Engine, and NeMo on top of it.
name: megatron
launch:
  padded_sequence: false
  splits: [RC]
  ulysses_copies_kv: false
  schedules: [1f1b, interleaved]
  whole_rounds: true
  zero_with_pipeline: [0, 1]
  partial_recompute: [full]
  folded_experts: true
  expert_copies: false
time:
  gemm_slowdown: 1.031
  attention_slowdown: 1.101
  pointwise_slowdown: 0.8834
  logit_bytes: 59.92
  shuffle_bytes: 8.396
  accumulate_bytes: 6.647
  optimizer_bytes: 30.0
  host_kernel_us: 110.4
  host_collective_us: 60.49
  layer_comm_overhead: 0.1905
  layer_network_overhead: 0.05682
  data_comm_overhead: 0.1202
  network_wait_us: 12.4
  overlap_exposed_share: 0.1923
  pipelined_exposed_share: 0.3205
  handoff_us: 141.5
  step_ms: 18.06
memory:
  saved_factor: 0.882
  logit_bytes: 6.14
  weight_buffer_bytes: 3.368
accuracy:
  chips:
  - b200
  - h100

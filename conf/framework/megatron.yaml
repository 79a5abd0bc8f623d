# Megatron-Core 0.20 with Transformer Engine, and NeMo on top of it.
name: megatron
launch:
  cp_needs_flash: true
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
  gemm_slowdown: 1.03
  attention_slowdown: 1.102
  pointwise_slowdown: 0.8929
  logit_bytes: 61.68
  shuffle_bytes: 8.629
  accumulate_bytes: 6.308
  optimizer_bytes: 30.14
  host_kernel_us: 110.0
  host_collective_us: 60.55
  layer_comm_overhead: 0.2011
  layer_network_overhead: 0.05583
  data_comm_overhead: 0.1152
  network_wait_us: 10.71
  overlap_exposed_share: 0.1551
  pipelined_exposed_share: 0.3346
  handoff_us: 158.8
  step_ms: 19.03
memory:
  saved_factor: 0.8648
  logit_bytes: 6.048
  weight_buffer_bytes: 3.044
accuracy:
  chips: [b200, h100]

# MindSpeed-LLM, Megatron-Core 0.12 on Ascend. It adds 2-D tensor parallelism.
name: mindspeed
optimizer_bytes: 10 # --reuse-fp32-param: the 16-bit weight is half of the fp32 one
selective: [attention, norm, activation, expert_activation]
launch:
  padded_sequence: false
  least_cr_degree: 2
  shared_query_groups: false
  schedules: [1f1b, interleaved, dualpipe_v]
  bare_schedules: [dualpipe_v]
  whole_rounds: true
  zero: [0, 1]
  zero_with_pipeline: [0, 1]
  partial_recompute: [full]
  folded_experts: true
  expert_copies: false
time:
  gemm_slowdown: 1.01
  attention_slowdown: 0.9396
  pointwise_slowdown: 1.567
  logit_bytes: 89.96
  shuffle_bytes: 12.2
  accumulate_bytes: 11.43
  optimizer_bytes: 28.44
  host_kernel_us: 110.7
  host_collective_us: 59.91
  layer_comm_overhead: 0.105
  layer_network_overhead: 0.1452
  data_comm_overhead: 0.4845
  network_wait_us: 16.92
  overlap_exposed_share: 0.2743
  pipelined_exposed_share: 0.286
  handoff_us: 158.0
  step_ms: 9.039
memory:
  saved_factor: 0.7487
  logit_bytes: 5.449
  weight_buffer_bytes: 2.549
accuracy:
  chips:
  - ascend_910b

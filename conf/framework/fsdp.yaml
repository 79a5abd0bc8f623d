# PyTorch's DDP and FSDP alone, as under Composer or the Hugging Face trainer.
name: fsdp
legacy_attention: true
gradient_bytes: 2 # with the weights, 16 bytes a parameter
reduce_bytes: 2
vocab_multiple: 1
launch:
  splits: [RC]
  tensor_parallel: false
  cp_algos: []
  schedules: []
  zero: [0, 2, 3]
  recompute: [none, full]
  partial_recompute: []
  folded_experts: true
  expert_copies: false
  expert_parallel: false
  expert_tensor_parallel: false
time:
  gemm_slowdown: 1.006
  attention_slowdown: 1.684
  pointwise_slowdown: 0.7998
  logit_bytes: 42.06
  shuffle_bytes: 10.59
  accumulate_bytes: 7.269
  optimizer_bytes: 29.55
  host_kernel_us: 95.82
  host_collective_us: 59.01
  layer_comm_overhead: 0.1466
  layer_network_overhead: 0.144
  data_comm_overhead: 0.4858
  network_wait_us: 17.78
  overlap_exposed_share: 0.3452
  pipelined_exposed_share: 0.3109
  handoff_us: 158.3
  step_ms: 9.982
memory:
  saved_factor: 0.9069
  logit_bytes: 4.198
  weight_buffer_bytes: 2.624
accuracy:
  chips:
  - a100
  - h100

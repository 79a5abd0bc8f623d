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
  gemm_slowdown: 1.007
  attention_slowdown: 1.688
  pointwise_slowdown: 0.8012
  logit_bytes: 42.84
  shuffle_bytes: 10.63
  accumulate_bytes: 7.192
  optimizer_bytes: 29.74
  host_kernel_us: 95.67
  host_collective_us: 59.18
  layer_comm_overhead: 0.1516
  layer_network_overhead: 0.1452
  data_comm_overhead: 0.5724
  network_wait_us: 16.65
  overlap_exposed_share: 0.321
  pipelined_exposed_share: 0.32
  handoff_us: 167.2
  step_ms: 10.22
memory:
  saved_factor: 0.9126
  logit_bytes: 4.037
  weight_buffer_bytes: 2.197
accuracy:
  chips: [a100, h100]

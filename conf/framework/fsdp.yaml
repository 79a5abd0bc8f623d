# PyTorch's DDP and FSDP alone, as under Composer or the Hugging Face trainer.
name: fsdp
legacy_attention: true
gradient_bytes: 2 # as copied to the host; memory.fp32_gradients holds them in fp32
reduce_bytes: 2
vocab_multiple: 1
reshard_after_backward: true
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
  offloads: [optimizer+weights] # CPUOffload
  hybrid_sharding: true # HYBRID_SHARD
time:
  gemm_slowdown: 1.007
  attention_slowdown: 1.688
  pointwise_slowdown: 0.801
  logit_bytes: 42.86
  shuffle_bytes: 10.63
  accumulate_bytes: 7.193
  optimizer_bytes: 29.75
  host_kernel_us: 95.66
  host_collective_us: 59.21
  layer_comm_overhead: 0.1517
  layer_network_overhead: 0.1452
  data_comm_overhead: 0.5803
  network_wait_us: 16.6
  overlap_exposed_share: 0.3203
  pipelined_exposed_share: 0.3199
  handoff_us: 167.2
  step_ms: 10.21
memory:
  loss_saved_bytes: 2 # the logits come in 16 bits, and nothing casts them
  loss_peak_bytes: 6
  fp32_gradients: true # MixedPrecision casts the shards as it gathers them
  fp32_shards: true
  lazy_gradients: true # zero_grad sets them to None
accuracy:
  chips: [a100, h100]

# A stack that we do not know. It can launch every layout.
name: generic
split_loss: false # the cautious guess: many stacks gather the logits
legacy_attention: true # most stacks call FlashAttention-2
dp_overlap: false
zero_prefetch: true
gradient_bytes: 2
reduce_bytes: 2
launch:
  offloads: null # all of them
  hybrid_sharding: true
time:
  gemm_slowdown: 1.02
  attention_slowdown: 1.135
  pointwise_slowdown: 1.177
  logit_bytes: 57.35
  shuffle_bytes: 10.59
  accumulate_bytes: 7.098
  optimizer_bytes: 29.73
  host_kernel_us: 96.43
  host_collective_us: 59.21
  layer_comm_overhead: 0.1534
  layer_network_overhead: 0.1401
  data_comm_overhead: 0.4529
  network_wait_us: 15.9
  overlap_exposed_share: 0.2635
  pipelined_exposed_share: 0.3199
  handoff_us: 166.0
  step_ms: 10.03
memory:
  fp32_gradients: true # 18 bytes a parameter without sharding, as in most stacks
accuracy:
  chips: []

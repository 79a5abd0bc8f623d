# A stack that we do not know. It can launch every layout.
name: generic
split_loss: false # the cautious guess: many stacks gather the logits
dp_overlap: false
zero_prefetch: true
gradient_bytes: 2
reduce_bytes: 2
time:
  gemm_slowdown: 1.021
  attention_slowdown: 1.14
  pointwise_slowdown: 1.172
  logit_bytes: 55.17
  shuffle_bytes: 10.55
  accumulate_bytes: 7.18
  optimizer_bytes: 29.54
  host_kernel_us: 96.55
  host_collective_us: 59.02
  layer_comm_overhead: 0.1488
  layer_network_overhead: 0.1389
  data_comm_overhead: 0.4011
  network_wait_us: 16.97
  overlap_exposed_share: 0.29
  pipelined_exposed_share: 0.3109
  handoff_us: 157.7
  step_ms: 9.741
memory:
  saved_factor: 1.298
  logit_bytes: 17.56
  weight_buffer_bytes: 2.562
accuracy:
  chips: []

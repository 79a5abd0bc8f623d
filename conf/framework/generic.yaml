# A stack that we do not know. It can launch every layout.
name: generic
split_loss: false # the cautious guess: many stacks gather the logits
dp_overlap: false
zero_prefetch: true
gradient_bytes: 2
reduce_bytes: 2
time:
  gemm_slowdown: 1.02
  attention_slowdown: 1.135
  pointwise_slowdown: 1.178
  logit_bytes: 57.32
  shuffle_bytes: 10.6
  accumulate_bytes: 7.096
  optimizer_bytes: 29.72
  host_kernel_us: 96.44
  host_collective_us: 59.19
  layer_comm_overhead: 0.1533
  layer_network_overhead: 0.1401
  data_comm_overhead: 0.4463
  network_wait_us: 15.95
  overlap_exposed_share: 0.2639
  pipelined_exposed_share: 0.32
  handoff_us: 165.9
  step_ms: 10.04
memory:
  saved_factor: 1.291
  logit_bytes: 15.22
  weight_buffer_bytes: 2.06
accuracy:
  chips: []

# Hugging Face's nanotron.
name: nanotron
legacy_attention: true
gather_overlap: false
zero_scatters: false
bucket_params: 6250000 # DDP's 25 MB of fp32 gradients
vocab_multiple: 1
stages_by_weights: true
launch:
  padded_sequence: false
  splits: [RC]
  cp_algos: []
  schedules: [1f1b, gpipe]
  zero: [0, 1]
  zero_with_pipeline: [0, 1]
  recompute: [none, full]
  partial_recompute: []
  folded_experts: true
  expert_copies: false
time:
  stall_us: 64.97
  gemm_slowdown: 1.023
  attention_slowdown: 1.188
  pointwise_slowdown: 1.085
  logit_bytes: 57.03
  shuffle_bytes: 10.63
  accumulate_bytes: 7.019
  optimizer_bytes: 29.63
  host_kernel_us: 112.4
  host_collective_us: 62.26
  layer_comm_overhead: 0.1366
  layer_network_overhead: 0.4405
  data_comm_overhead: 0.2985
  network_wait_us: 16.57
  overlap_exposed_share: 0.2823
  pipelined_exposed_share: 0.32
  handoff_us: 164.9
  step_ms: 12.4
memory:
  saved_factor: 1.564
  logit_bytes: 10.75
  weight_buffer_bytes: 2.241
accuracy:
  chips: [h100]

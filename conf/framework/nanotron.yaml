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
  stall_us: 65.05
  gemm_slowdown: 1.023
  attention_slowdown: 1.182
  pointwise_slowdown: 1.096
  logit_bytes: 57.05
  shuffle_bytes: 10.59
  accumulate_bytes: 7.098
  optimizer_bytes: 29.44
  host_kernel_us: 112.6
  host_collective_us: 62.06
  layer_comm_overhead: 0.1297
  layer_network_overhead: 0.4182
  data_comm_overhead: 0.2816
  network_wait_us: 17.65
  overlap_exposed_share: 0.3045
  pipelined_exposed_share: 0.3109
  handoff_us: 156.5
  step_ms: 11.96
memory:
  saved_factor: 1.53
  logit_bytes: 11.75
  weight_buffer_bytes: 2.728
accuracy:
  chips:
  - h100

# Hugging Face's nanotron.
name: nanotron
legacy_attention: true
gather_overlap: false
zero_scatters: false
gradient_bytes: 6 # FP32GradientAccumulator's sum, beside the 16-bit gradients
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
  stall_us: 64.96
  gemm_slowdown: 1.023
  attention_slowdown: 1.188
  pointwise_slowdown: 1.084
  logit_bytes: 57.05
  shuffle_bytes: 10.63
  accumulate_bytes: 7.022
  optimizer_bytes: 29.65
  host_kernel_us: 112.4
  host_collective_us: 62.28
  layer_comm_overhead: 0.1367
  layer_network_overhead: 0.4406
  data_comm_overhead: 0.3013
  network_wait_us: 16.49
  overlap_exposed_share: 0.2817
  pipelined_exposed_share: 0.3199
  handoff_us: 164.9
  step_ms: 12.38
memory:
  keeps: [gate_activation, unrotated_qkv, attention_output] # GLUActivation and CausalSelfAttention
  loss_peak_bytes: 10 # the 16-bit logits, their fp32 cast, and that less its maximum
  fragmentation_share: 0.116 # fitted to the runs that ran out of memory; its reserved peaks agree
accuracy:
  chips: [h100]

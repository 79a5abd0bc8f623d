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
  stall_us: 52.18
  attention_slowdown: 1.16
  pointwise_slowdown: 1.507
  logit_bytes: 58.29
  host_kernel_us: 72.58
  data_comm_overhead: 0.1421
  layer_comm_overhead: 0.08848
  overlap_exposed_share: 0.2424
memory:
  keeps: [gate_activation, unrotated_qkv, attention_output] # GLUActivation and CausalSelfAttention
  loss_peak_bytes: 10 # the 16-bit logits, their fp32 cast, and that less its maximum
  fragmentation_share: 0.1121 # fitted to the runs that ran out of memory; its reserved peaks agree
accuracy:
  chips: [h100]
  most_devices: 512

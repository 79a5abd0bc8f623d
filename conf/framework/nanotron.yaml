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
  stall_us: 60.0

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

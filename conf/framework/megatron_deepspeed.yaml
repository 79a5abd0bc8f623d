# Megatron-DeepSpeed: Megatron's layers under DeepSpeed's pipeline engine and ZeRO.
name: megatron_deepspeed
flash_attention: false
dp_overlap: false
zero_scatters: false
selective: [attention]
gradient_bytes: 2
reduce_bytes: 2
launch:
  padded_sequence: false
  splits: [RC]
  cp_algos: [ulysses]
  shared_query_groups: false
  schedules: [1f1b]
  zero_with_pipeline: [0, 1]
  partial_recompute: []
  folded_experts: true
  expert_copies: false

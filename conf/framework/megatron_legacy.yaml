# Megatron-LM of 2021 and 2022: no flash attention, no context parallelism, no overlapped sync.
name: megatron_legacy
flash_attention: false
dp_overlap: false
selective: [attention]
gradient_bytes: 2
reduce_bytes: 2
launch:
  padded_sequence: false
  splits: [RC]
  cp_algos: []
  shared_query_groups: false
  uneven_stages: false
  schedules: [1f1b, interleaved]
  interleaved_pair: false
  whole_rounds: true
  zero: [0, 1]
  zero_with_pipeline: [0, 1]
  partial_recompute: [full]
  folded_experts: true
  expert_copies: false
  expert_parallel: false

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
time:
  gemm_slowdown: 0.9588
  pointwise_slowdown: 0.9508
  layer_comm_overhead: 0.1282
  data_comm_overhead: 0.5759
memory:
  keeps: [gate_activation, unrotated_qkv, attention_output] # ParallelAttention and ParallelMLP
  loss_peak_bytes: 6 # vocab_parallel_cross_entropy works in place on an fp32 copy of the 16-bit logits
accuracy:
  chips: [a100]
  most_devices: 3072

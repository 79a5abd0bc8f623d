# torchtitan, on FSDP2. Under a pipeline FSDP2 keeps weights and gradients whole for the step: zero=1.
name: torchtitan
legacy_attention: true
selective: [attention, norm, activation, expert_activation, latent, first_linear] # it redoes every second matmul
gradient_bytes: 2 # with the weights, 16 bytes a parameter as in FSDP
pass_reduce_bytes: 4
vocab_multiple: 1
launch:
  padded_sequence: false
  splits: [RC]
  cp_algos: [ring]
  shared_query_groups: false
  schedules: [1f1b, interleaved, gpipe, zb_v, dualpipe_v]
  tied_pipeline: false
  whole_rounds: true
  short_pipeline: false
  zero: [2, 3]
  zero_with_pipeline: [1]
  partial_recompute: []
  folded_experts: true
  expert_copies: false
  expert_tensor_parallel: false
time:
  gemm_slowdown: 1.031
  attention_slowdown: 1.161
  pointwise_slowdown: 1.102
  logit_bytes: 55.18
  shuffle_bytes: 10.59
  accumulate_bytes: 7.312
  optimizer_bytes: 29.55
  host_kernel_us: 95.86
  host_collective_us: 59.01
  layer_comm_overhead: 0.1466
  layer_network_overhead: 0.144
  data_comm_overhead: 0.4691
  network_wait_us: 17.12
  overlap_exposed_share: 0.3389
  pipelined_exposed_share: 0.3109
  handoff_us: 158.3
  step_ms: 9.9
memory:
  saved_factor: 1.231
  logit_bytes: 8.754
  weight_buffer_bytes: 2.677
accuracy:
  chips: []

# torchtitan, on FSDP2. Under a pipeline FSDP2 keeps weights and gradients whole for the step: zero=1.
name: torchtitan
legacy_attention: true
selective: [attention, norm, activation, expert_activation, latent, first_linear] # it redoes every second matmul
gradient_bytes: 2 # with the weights, 16 bytes a parameter as in FSDP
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

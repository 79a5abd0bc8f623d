# torchtitan, on FSDP2. Under a pipeline FSDP2 keeps weights and gradients whole for the step: zero=1.
name: torchtitan
legacy_attention: true
selective: [attention, norm, activation, expert_activation, latent, first_linear] # it redoes every second matmul
gradient_bytes: 2 # as copied to the host; memory.fp32_gradients holds them in fp32
pass_reduce_bytes: 4
vocab_multiple: 1
reshard_after_backward: true
launch:
  trainer: torchtitan
  paired_shards: false # its own rule counts a sequence, not a micro-batch
  split_mtp: false
  padded_sequence: false
  splits: [RC]
  cp_algos: [ring]
  shared_query_groups: false
  schedules: [1f1b, interleaved, gpipe, zb_v, dualpipe_v]
  tied_pipeline: false
  whole_rounds: false # its own rules on micro-batches go by the schedule
  short_pipeline: true
  zero: [2, 3]
  zero_with_pipeline: [1]
  partial_recompute: []
  folded_experts: true
  expert_copies: false
  expert_tensor_parallel: false
  offloads: [optimizer+weights] # enable_cpu_offload
  hybrid_sharding: true # data_parallel_replicate_degree
time:
  gemm_slowdown: 1.085
  attention_slowdown: 1.11
  host_kernel_us: 89.95
  expert_launches: 0.9946
  shuffle_bytes: 11.41
memory:
  keeps: [gate_activation, gathered_input, alternate_products] # FeedForward, ColwiseParallel and SelectiveAC
  expert_output_bytes: 4 # the token dispatcher weighs them in fp32
  fp32_gradients: true # MixedPrecisionPolicy casts the shards as it gathers them
  fp32_shards: true
  lazy_gradients: true # zero_grad sets them to None
  fragmentation_share: 0.03
accuracy:
  chips: [gh200]
  most_devices: 128

# Megatron-Core 0.20 with Transformer Engine, and NeMo on top of it.
name: megatron
bucket_params_per_rank: 1000000 # as its DistributedDataParallel sizes them
switches:
  tp_overlap_buffers: 10 # Transformer Engine's initialize_ub makes one for each overlapped GEMM of a layer
launch:
  trainer: megatron
  cp_needs_flash: true
  padded_sequence: false
  splits: [RC]
  ulysses_copies_kv: false
  schedules: [1f1b, interleaved]
  whole_rounds: true
  zero_with_pipeline: [0, 1]
  partial_recompute: [full]
  folded_experts: true
  expert_copies: false
  # --optimizer-cpu-offload, and --cpu-offloading-num-layers for every layer but the last
  offloads: [optimizer, activations, optimizer+activations]
  hybrid_sharding: true # --num-distributed-optimizer-instances
time:
  gemm_slowdown: 1.035
  attention_slowdown: 1.103
  pointwise_slowdown: 1.194
  logit_bytes: 60.4
  shuffle_bytes: 8.83
  accumulate_bytes: 4.645
  host_kernel_us: 82.9
  host_collective_us: 187.8
  layer_comm_overhead: 0.09065
  layer_network_overhead: 0.05066
  data_comm_overhead: 0.2025
  overlap_exposed_share: 0.1384
  step_ms: 40.0
  router_launches: 4.0
  expert_launches: 1.338
  optimizer_bytes: 60.0
memory:
  keeps: [] # Transformer Engine's kernels are fused
  expert_output_bytes: 0 # the router's weights go into the activation, as permuted_probs
  loss_peak_bytes: 6 # vocab_parallel_cross_entropy works in place on an fp32 copy of the 16-bit logits
  dummy_gradients: true # get_dummy_wgrad
  fragmentation_share: 0.03
accuracy:
  chips: [a100, b200, gb200, gh200, h100]
  most_devices: 4096

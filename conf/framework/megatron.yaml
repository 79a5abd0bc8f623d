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
  gemm_slowdown: 1.04
  attention_slowdown: 1.111
  pointwise_slowdown: 1.136
  logit_bytes: 40.8
  shuffle_bytes: 18.96
  accumulate_bytes: 4.098
  host_kernel_us: 108.2
  host_collective_us: 164.4
  layer_comm_overhead: 0.07766
  layer_network_overhead: 0.05438
  data_comm_overhead: 0.0998
  overlap_exposed_share: 0.1372
  step_ms: 40.0
  router_launches: 10.62
  expert_launches: 0.4274
  optimizer_bytes: 60.0
memory:
  keeps: [ring_steps] # Transformer Engine's kernels are fused; its ring has p2p_comm_buffers and out_per_step
  expert_output_bytes: 0 # the router's weights go into the activation, as permuted_probs
  loss_peak_bytes: 6 # vocab_parallel_cross_entropy works in place on an fp32 copy of the 16-bit logits
  fp8_weights: true # --fp8-param-gather
  dummy_gradients: true # get_dummy_wgrad
  fragmentation_share: 0.03
accuracy:
  chips: [a100, b200, gb200, gh200, h100]
  most_devices: 4096
  memory_error: 0.04

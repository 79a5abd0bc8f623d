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
  gemm_slowdown: 1.03
  attention_slowdown: 1.102
  pointwise_slowdown: 0.8926
  logit_bytes: 61.72
  shuffle_bytes: 8.627
  accumulate_bytes: 6.31
  optimizer_bytes: 30.16
  host_kernel_us: 110.0
  host_collective_us: 60.58
  layer_comm_overhead: 0.2014
  layer_network_overhead: 0.05584
  data_comm_overhead: 0.1224
  network_wait_us: 10.69
  overlap_exposed_share: 0.1551
  pipelined_exposed_share: 0.3344
  handoff_us: 158.9
  step_ms: 18.99
memory:
  keeps: [] # Transformer Engine's kernels are fused
  expert_output_bytes: 0 # the router's weights go into the activation, as permuted_probs
  loss_peak_bytes: 6 # vocab_parallel_cross_entropy works in place on an fp32 copy of the 16-bit logits
  dummy_gradients: true # get_dummy_wgrad
accuracy:
  chips: [b200, h100]

# MindSpeed-LLM, Megatron-Core 0.12 on Ascend. It adds 2-D tensor parallelism.
name: mindspeed
reuse_fp32_param: true # --reuse-fp32-param
selective: [attention, norm, activation, expert_activation]
bucket_params_per_rank: 1000000 # as its DistributedDataParallel sizes them
launch:
  trainer: mindspeed
  cr_overlap: false
  cp_needs_flash: true
  overlap_with_etp: false
  overlap_with_sync: false # --moe-fb-overlap excludes --overlap-grad-reduce
  overlap_with_recompute: true
  padded_sequence: false
  least_cr_degree: 2
  shared_query_groups: false
  schedules: [1f1b, interleaved, dualpipe_v]
  bare_schedules: [dualpipe_v]
  whole_rounds: true
  zero: [0, 1]
  zero_with_pipeline: [0, 1]
  partial_recompute: [full]
  folded_experts: true
  expert_copies: false
  offloads: [optimizer_state] # --swap-optimizer. Its other swaps move only some of a layer's activations
  hybrid_sharding: true # --num-distributed-optimizer-instances
time:
  gemm_slowdown: 1.038
  attention_slowdown: 1.133
  pointwise_slowdown: 1.207
  logit_bytes: 46.02
  shuffle_bytes: 94.63
  accumulate_bytes: 3.785
  host_kernel_us: 139.7
  layer_comm_overhead: 0.1522
  router_launches: 18.45
  expert_launches: 6.977
  host_copy_slowdown: 1.864
memory:
  keeps: [] # --use-fused-swiglu and --use-fused-rotary-pos-emb
  expert_output_bytes: 0 # the router's weights go into the activation, as permuted_probs
  loss_peak_bytes: 6 # vocab_parallel_cross_entropy works in place on an fp32 copy of the 16-bit logits
accuracy:
  chips: [ascend_910b]
  most_devices: 128
  memory_error: 0.09012

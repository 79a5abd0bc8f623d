# A Hugging Face model in the Trainer of transformers, under DeepSpeed's ZeRO.
name: deepspeed
legacy_attention: true
fused_norm: false # a model's RMSNorm is separate operators, unless Liger's kernels replace it
gather_overlap: false
zero_prefetch: true
zero_scatters: false
gradient_bytes: 2
reduce_bytes: 2
bucket_params: 200000000 # reduce_bucket_size in the ZeRO-2 example of transformers' manual
vocab_multiple: 1
offload_overlap: false # CPUAdam starts once the last gradient is there
launch:
  trainer: deepspeed
  splits: [RC]
  tensor_parallel: false
  schedules: []
  recompute: [none, full]
  partial_recompute: []
  folded_experts: true
  expert_copies: false
  expert_parallel: false
  expert_tensor_parallel: false
  cp_algos: [ulysses]
  cp_needs_flash: true
  offloads: # all but optimizer_state
    [optimizer, weights, activations, optimizer+weights, optimizer+activations, weights+activations,
     optimizer+weights+activations]
# `time` is that of fsdp.yaml, whose runs are nearest. It is not yet fitted to this stack.
time:
  gemm_slowdown: 1.007
  attention_slowdown: 1.688
  pointwise_slowdown: 0.801
  logit_bytes: 42.86
  shuffle_bytes: 10.63
  accumulate_bytes: 7.193
  optimizer_bytes: 29.75
  host_kernel_us: 95.66
  host_collective_us: 59.21
  layer_comm_overhead: 0.1517
  layer_network_overhead: 0.1452
  data_comm_overhead: 0.5803
  network_wait_us: 16.6
  overlap_exposed_share: 0.3203
  pipelined_exposed_share: 0.3199
  handoff_us: 167.2
  step_ms: 10.21
memory:
  loss_peak_bytes: 14 # PyTorch's 12, and the 16-bit logits that the model returns beside its loss
accuracy:
  chips: []

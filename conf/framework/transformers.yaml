# A Hugging Face model in the Trainer of transformers, under DDP (zero=0) or FSDP.
name: transformers
legacy_attention: true
fused_norm: false # a model's RMSNorm is separate operators, unless Liger's kernels replace it
gradient_bytes: 2 # as copied to the host; memory.fp32_gradients holds them in fp32
reduce_bytes: 2
bucket_params: 6250000 # DDP's 25 MB of fp32 gradients
vocab_multiple: 1
reshard_after_backward: true
offload_overlap: false # FSDP's optimizer starts on the host once the last gradient is there
launch:
  trainer: transformers
  splits: [RC]
  tensor_parallel: false
  schedules: []
  recompute: [none, full]
  partial_recompute: []
  folded_experts: true
  expert_copies: false
  expert_parallel: false
  expert_tensor_parallel: false
  cp_algos: [ring]
  cp_needs_flash: true
  paired_shards: true
  zero: [0, 2, 3]
  offloads: [optimizer+weights, activations, optimizer+weights+activations] # FSDP moves all of a shard or none
  hybrid_sharding: true
time:
  gemm_slowdown: 1.102
  attention_slowdown: 1.124
  pointwise_slowdown: 1.074
  shuffle_bytes: 49.6
  host_kernel_us: 86.85
  expert_launches: 0.9014
memory:
  loss_peak_bytes: 14 # PyTorch's 12, and the 16-bit logits that the model returns beside its loss
  fp32_gradients: true # under DDP, autocast's 16-bit copies make that 18 bytes a parameter
  fp32_shards: true
  lazy_gradients: true # zero_grad sets them to None
accuracy:
  chips: [a100]
  most_devices: 32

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
  offloads: [optimizer, weights, activations, optimizer+weights, optimizer+activations, weights+activations, optimizer+weights+activations] # all but optimizer_state
time:
  pointwise_slowdown: 2.991
  expert_launches: 3.375
  host_update_slowdown: 10.0
memory:
  loss_peak_bytes: 14 # PyTorch's 12, and the 16-bit logits that the model returns beside its loss
accuracy:
  chips: [a100]
  most_devices: 32

# PyTorch's DDP and FSDP alone, as under Composer or the Hugging Face trainer.
name: fsdp
legacy_attention: true
split_loss: false # PyTorch's cross-entropy takes whole logits
gradient_bytes: 2 # as copied to the host; memory.fp32_gradients holds them in fp32
reduce_bytes: 2
vocab_multiple: 1
reshard_after_backward: true
launch:
  splits: [RC]
  tensor_parallel: false
  cp_algos: []
  schedules: []
  zero: [0, 2, 3]
  recompute: [none, full]
  partial_recompute: []
  folded_experts: true
  expert_copies: false
  expert_parallel: false
  expert_tensor_parallel: false
  offloads: [optimizer+weights] # CPUOffload
  hybrid_sharding: true # HYBRID_SHARD
time:
  gemm_slowdown: 1.008
  attention_slowdown: 1.74
  pointwise_slowdown: 1.035
  logit_bytes: 24.01
  data_comm_overhead: 0.2615
  overlap_exposed_share: 0.356
  host_update_slowdown: 1.0
  optimizer_bytes: 57.56
memory:
  loss_saved_bytes: 2 # the logits come in 16 bits, and nothing casts them
  loss_peak_bytes: 6
  fp32_gradients: true # MixedPrecision casts the shards as it gathers them
  fp32_shards: true
  lazy_gradients: true # zero_grad sets them to None
  fragmentation_share: 0.03
accuracy:
  chips: [a100, h100]
  most_devices: 2048

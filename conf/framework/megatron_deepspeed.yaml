# Megatron-DeepSpeed: Megatron's layers under DeepSpeed's pipeline engine and ZeRO.
name: megatron_deepspeed
flash_attention: false
dp_overlap: false
zero_prefetch: true
zero_scatters: false
selective: [attention]
gradient_bytes: 2
reduce_bytes: 2
launch:
  padded_sequence: false
  splits: [RC]
  cp_algos: [ulysses]
  shared_query_groups: false
  schedules: [1f1b]
  zero_with_pipeline: [0, 1]
  partial_recompute: []
  folded_experts: true
  expert_copies: false
  offloads: [optimizer, optimizer+weights] # DeepSpeed's offload_optimizer and offload_param
time:
  gemm_slowdown: 0.9995
  attention_slowdown: 1.22
  pointwise_slowdown: 0.9
  host_kernel_us: 57.52
  host_collective_us: 73.01
  layer_comm_overhead: 0.2357
  step_ms: 3.934
memory:
  keeps: [gate_activation, unrotated_qkv, attention_output] # ParallelAttention and ParallelMLP
  loss_peak_bytes: 6 # vocab_parallel_cross_entropy works in place on an fp32 copy of the 16-bit logits
  bf16_optimizer: true # what DeepSpeed picks for bf16 at ZeRO stage 0
  lazy_gradients: true # zero_grad sets them to None
accuracy:
  chips: [a100]
  most_devices: 256

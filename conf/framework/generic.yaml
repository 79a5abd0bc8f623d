# A stack that we do not know. It can launch every layout.
name: generic
split_loss: false # the cautious guess: many stacks gather the logits
legacy_attention: true # most stacks call FlashAttention-2
dp_overlap: false
zero_prefetch: true
gradient_bytes: 2
reduce_bytes: 2
launch:
  offloads: null # all of them
  hybrid_sharding: true
memory:
  keeps: [gate_activation, unrotated_qkv, attention_output, gathered_input] # the cautious guess
accuracy:
  chips: [a100, ascend_910b, b200, h100]
  most_devices: 256

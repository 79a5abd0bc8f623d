# Where `shardsweep calibrate refit.data=FOLDER` starts when it fits the software's constants to training runs.
# A spread is how far a constant's logarithm is expected to move. A value that the runs say nothing of stays put.

# key: [first estimate, spread of the value that all frameworks share, spread of each framework's own, least, most]
# A stack may pick kernels a little better than a benchmark's; a chip's own bounds keep the two below its datasheet.
framework:
  time.gemm_slowdown: [1.0, 0.03, 0.05, 0.95, 2.0]
  time.attention_slowdown: [1.05, 0.1, 0.15, 0.9, 4.0]
  time.pointwise_slowdown: [1.0, 0.2, 0.25, 0.9, 4.0]
  time.compiled_pointwise_share: [0.5, 0.2, 0, 0.25, 1.0]
  time.unfused_norm_bytes: [36.0, 0.3, 0, 8.0, 80.0] # seven operators, most of them in fp32
  time.score_bytes: [11.0, 0.3, 0, 4.0, 40.0] # 2 each to read and write the softmax, 5 for dropout, and the mask
  time.logit_bytes: [48.0, 0.3, 0.4, 6.0, 120.0] # twelve passes in fp32; a fused kernel makes three in 16 bits
  time.shuffle_bytes: [16.0, 0.6, 0.6, 6.0, 200.0] # four passes that read and write 16 bits
  time.accumulate_bytes: [6.0, 0.5, 0.4, 2.0, 16.0] # 8 to read and write an fp32 sum, some of it inside the GEMM
  time.optimizer_bytes: [34.0, 0.2, 0.3, 26.0, 60.0] # Adam's 28, with clipping and the 16-bit copy
  time.host_kernel_us: [100.0, 0.5, 0.4, 10.0, 300.0] # with the Python around it, for what is often several kernels
  time.host_collective_us: [60.0, 0.5, 0.3, 10.0, 300.0]
  time.router_launches: [12.0, 0.7, 0.5, 4.0, 100.0]
  time.expert_launches: [1.0, 1.0, 1.0, 0.01, 12.0] # a loop over experts has about eight
  time.layer_comm_overhead: [0.15, 0.7, 0.7, 0.01, 1.0]
  time.layer_network_overhead: [0.2, 0.7, 0.8, 0.01, 3.0]
  time.data_comm_overhead: [0.3, 0.7, 0.8, 0.01, 3.0]
  time.collective_wait_us: [10.0, 0.7, 0, 1.0, 200.0]
  time.network_wait_us: [20.0, 0.7, 0.8, 1.0, 500.0]
  time.ring_step_us: [2.0, 1.0, 0, 0.01, 30.0]
  time.straggler_share: [0.005, 1.0, 0, 0.0001, 0.03]
  time.overlap_exposed_share: [0.25, 0.5, 0.4, 0.05, 1.0]
  time.pipelined_exposed_share: [0.35, 0.3, 0.2, 0.1, 1.0]
  time.expert_overlap_exposed_share: [0.5, 0.4, 0, 0.1, 1.0]
  time.handoff_us: [200.0, 0.7, 0.6, 20.0, 2000.0]
  time.step_ms: [10.0, 0.7, 0.7, 1.0, 40.0] # a few barriers, one batch and a log line
  time.host_copy_slowdown: [1.2, 0.4, 0.4, 1.0, 4.0] # pageable memory copies at about a third of the rate
  time.host_update_slowdown: [1.5, 0.5, 1.0, 1.0, 10.0] # with few threads for each device, it is bound by those
  memory.fragmentation_share: [0.04, 0.3, 0.6, 0.03, 0.25] # a margin must also hold over a long run
  memory.routed_fragmentation_share: [0.03, 0.7, 0.7, 0.005, 0.15]
  memory.runtime_gib: [1.8, 0.2, 0, 1.2, 4.0] # a device context and a few communicators

# The same, for a constant that only one framework or chip has.
single:
  nanotron:
    time.stall_us: [0.5, 4.0] # as good as none, unless its runs show it
  h100:
    training.legacy_attention_slowdown: [2.0, 0.15] # FlashAttention-2's benchmark figure, over version 3
  b200:
    training.legacy_attention_slowdown: [2.0, 0.5] # the H100's

# key: [first estimate, spread], for each `hardware.chip`.
hardware:
  training.gemm_slowdown: [1.0, 0.12]
  training.attention_slowdown: [1.0, 0.15]
  training.pointwise_slowdown: [1.0, 0.12]
  training.fp8_slowdown: [1.0, 0.2]

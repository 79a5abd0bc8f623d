# Where `shardsweep calibrate refit.data=FOLDER` starts when it fits the software's constants to training runs.
# A spread is how far a constant's logarithm is expected to move. A value that the runs say nothing of stays put.

# key: [first estimate, spread of the value that all frameworks share, spread of each framework's own]
framework:
  time.gemm_slowdown: [1.0, 0.03, 0.04]
  time.attention_slowdown: [1.05, 0.1, 0.15]
  time.pointwise_slowdown: [1.0, 0.2, 0.25]
  time.compiled_pointwise_share: [0.5, 0.3, 0]
  time.unfused_norm_bytes: [36.0, 0.3, 0] # seven operators, most of them in fp32
  time.score_bytes: [11.0, 0.3, 0] # 2 each to read and write the softmax, 5 for dropout, and the mask
  time.logit_bytes: [48.0, 0.3, 0.3] # twelve passes in fp32
  time.shuffle_bytes: [16.0, 0.6, 0.3] # four passes that read and write 16 bits
  time.accumulate_bytes: [6.0, 0.5, 0.4] # 8 to read and write an fp32 sum, some of it inside the GEMM
  time.optimizer_bytes: [34.0, 0.2, 0.2] # Adam's 28, with clipping and the 16-bit copy
  time.host_kernel_us: [100.0, 0.5, 0.4]
  time.host_collective_us: [60.0, 0.5, 0.3]
  time.layer_comm_overhead: [0.15, 0.7, 0.7]
  time.layer_network_overhead: [0.2, 0.7, 0.8]
  time.data_comm_overhead: [0.3, 0.7, 0.8]
  time.collective_wait_us: [10.0, 0.7, 0]
  time.network_wait_us: [20.0, 0.7, 0.8]
  time.overlap_exposed_share: [0.25, 0.5, 0.4]
  time.pipelined_exposed_share: [0.35, 0.3, 0.2]
  time.handoff_us: [200.0, 0.7, 0.6]
  time.step_ms: [10.0, 0.7, 0.7]
  memory.fragmentation_share: [0.04, 0.3, 0.6]
  memory.runtime_gib: [1.8, 0.2, 0]

# The same, for a constant that only one framework has.
single:
  nanotron:
    time.stall_us: [60.0, 0.7]

# A framework that stands for every stack keeps closer to the shared values: its spreads are multiplied by this.
closeness:
  generic: 0.5

# key: [first estimate, spread], for each `hardware.chip`.
hardware:
  training.gemm_slowdown: [1.0, 0.12]
  training.attention_slowdown: [1.0, 0.15]
  training.pointwise_slowdown: [1.0, 0.2]
  training.fp8_slowdown: [1.0, 0.2]

# TorchRec, as facebookresearch/dlrm's torchrec_dlrm runs it: fp32 tensors, fused table kernels, MLPs under DDP.
name: torchrec
launch: # it runs recommendation models, which have none of these
  splits: [RC]
  tensor_parallel: false
  cp_algos: []
  schedules: []
  expert_parallel: false
  expert_tensor_parallel: false
  expert_copies: false
time:
  # benchmarks/dlrm_steps.py fits these two to the step times in torchrec_dlrm's README.
  step_ms: 6.3 # loading a batch and dealing out its indices, which waits for the host
  pointwise_slowdown: 4.65 # twice the bytes in fp32, and lookups that do not stream
  # The others are assumed.
  gemm_slowdown: 2.0 # TF32 has half the 16-bit peak
  layer_comm_overhead: 1.3 # twice the bytes in fp32, and 15% for sharing the device
  layer_network_overhead: 1.3
  data_comm_overhead: 0.15
  accumulate_bytes: 8.0 # DDP copies each fp32 gradient into its bucket
  optimizer_bytes: 12.0 # SGD reads a weight and its gradient, and writes the weight
  host_kernel_us: 30.0 # an eager operator with its autograd node
  host_collective_us: 60.0
  collective_wait_us: 8.0
  network_wait_us: 16.0
  overlap_exposed_share: 0.26
  straggler_share: 0.0 # the two fitted ones include it
accuracy:
  chips: [a100]
  dense_error: 0.25 # of those fitted runs; none was held out
  unvalidated_error: 0.5

# AMD Instinct MI300X, on the eight-GPU board. Facts are from stas00/ml-engineering unless noted.
# No table of its kernels was at hand, so it takes the H100's constants, scaled to a few published figures.
defaults: [h100, _self_]

name: mi300x
chip: mi300x
peak_tflops: 1307.0
fp8_peak_ratio: 2.0
compute_units: 304  # ROCm's table of GPU specifications
hbm_gib: 192.0  # ROCm's table of GPU specifications
hbm_gb_per_s: 5300.0
intra_node_topology: mesh
intra_node_gb_per_s: 448.0  # 64 to each of 7 peers
in_switch_reduction: false
inter_node_gbit_per_device: 400.0  # unchecked
host_gb_per_s: 55.0  # PCIe 5 x16, as a fork of Azure's AI-benchmarking-guide measured it
devices_per_host_link: 1  # unchecked
host_memory_gib: 2048.0  # a usual server; unchecked
host_memory_gb_per_s: 922.0  # two sockets with twelve channels of DDR5-4800; unchecked

gemm:
  efficiency: 0.469  # makes the best lone GEMM reach the measured 668 TFLOP/s
  fp8_efficiency: 0.868  # the 1,160 TFLOP/s of the same fork, over twice 668
stream:
  efficiency: 0.775  # a copy reaches 4,110 GB/s in the same fork
attention:  # not measured: the H100's, scaled as the two chips' GEMM efficiencies are
  efficiency: 0.648
  backward_efficiency: 0.576
links:
  all_reduce_efficiency: 0.708  # 317 GB/s of bus bandwidth on eight devices, in the same fork
  gather_efficiency: 0.62  # not measured: the H100's, scaled as the all-reduce is
  all_to_all_efficiency: 0.604  # not measured: likewise
  pair_penalty: 0.001  # not measured: on a mesh a pair fills its one link, as on the Ascend 910B
training:  # no run was fitted, and the H100's factors belong to its own kernels
  gemm_slowdown: 1.367
  attention_slowdown: 1.0
  legacy_attention_slowdown: 1.0
  pointwise_slowdown: 1.0
  fp8_slowdown: 1.386

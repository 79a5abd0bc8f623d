# Huawei Ascend 910B2, in an Atlas A2 node. Facts are from Huawei's Ascend/msmodeling unless noted.
name: ascend_910b
chip: ascend_910b
default_framework: mindspeed
peak_tflops: 353.9  # 24 cube cores x 1,800 MHz x 8,192 FLOPs; the nominal 376 adds the vector cores
compute_units: 24  # CANN's platform file
hbm_gib: 60.97  # 62,432 MiB in gameofdimension/gpu_benchmark
hbm_gb_per_s: 1759.0  # 1.6 TiB/s
intra_node_topology: mesh
intra_node_gb_per_s: 196.0  # an HCCS link of 28 to each of 7 peers
inter_node_gbit_per_device: 200.0
host_gb_per_s: 26.0  # not measured: the A100's, since a second-hand article gives it PCIe 4 x16 too
devices_per_host_link: 1  # an Atlas 800T A2; unchecked
host_memory_gib: 2048.0  # an Atlas 800T A2 with all 32 slots filled; unchecked
host_memory_gb_per_s: 819.0  # its four sockets with eight channels of DDR4-3200; unchecked

gemm:  # fitted to the MatMulV2 table of hudingyi688/aiconfigurator-npu
  launch_us: 5.269
  efficiency: 0.8852
  tile_overhead_k: 6.98
  small_tile_penalty: 0.5153
  partial_wave_cost: 1.0
  split_k_overhead_k: 14270.0
  burst_gain: 0.09349
  burst_us: 93.1
stream:  # fitted with the GEMMs
  launch_us: 5.269 # taken as a GEMM's
  efficiency: 0.7645
attention:  # fitted to the same project's table for the inference operator
  launch_us: 42.3
  efficiency: 0.582
  backward_efficiency: 0.517  # not measured: the H200's ratio of backward to forward
  softmax_dims: 48.0
  block_overhead_keys: 744.0
  tail_blocks: 0.0892
  kv_passes: 0.146
links:  # bus bandwidths of gameofdimension/limulidae on 2, 4 and 8 devices, over the mesh's rate
  # No latency was measured, so those of _shared.yaml hold.
  gather_efficiency: 0.64  # 19, 48 and 130 GB/s
  all_reduce_efficiency: 0.61  # 18, 45 and 126 GB/s
  all_to_all_efficiency: 0.64  # not measured: the all-gather's
  send_efficiency: 0.69  # HIXL's one-sided writes, 19.3 GB/s
  pair_penalty: 0.001  # a pair fills its one link
  nic_efficiency: 0.9  # HIXL's copies over RDMA, 22.5 GB/s
training:  # fitted to published training runs
  gemm_slowdown: 1.07
  attention_slowdown: 1.043
  pointwise_slowdown: 1.0
  fp8_slowdown: 1.0

# One die of a Huawei Ascend 910C, in an Atlas A3 supernode. Software sees each die as a device.
# A die has the 910B2's cores and memory rate, and takes its kernel constants.
# Facts are from Huawei's Ascend/msmodeling unless noted.
defaults: [ascend_910b, _self_]

name: ascend_910c
chip: ascend_910c
hbm_gib: 61.27  # 62,740 MiB in PyTorch's device properties
devices_per_node: 16
intra_node_topology: switch
intra_node_gb_per_s: 196.0
die_to_die_gb_per_s: 224.0
nodes_per_supernode: 48
inter_node_gbit_per_device: 200.0  # 400 for a package; the CloudMatrix384 paper
host_gb_per_s: 26.0  # assumed: the 910B2's, since we found no figure
devices_per_host_link: 1  # assumed
host_memory_gib: 2048.0  # an Atlas 800T A3 with all 32 slots filled; unchecked
host_memory_gb_per_s: 1331.0  # its four sockets with eight channels of DDR5-5200; unchecked

links:  # fitted to msmodeling's HCCL tables, on 2 to 32 dies
  launch_us: 2.07
  hop_us: 0.5225
  pipeline_us: 8.599
  gather_efficiency: 0.4788
  all_reduce_efficiency: 0.4888
  all_to_all_efficiency: 0.356
  pair_penalty: 0.01411
  send_efficiency: 0.474  # not measured: the all-gather's
  network_launch_us: 2.969
  network_hop_us: 0.4501
  network_pipeline_us: 111.0
training:
  gemm_slowdown: 1.0
  attention_slowdown: 1.0
  pointwise_slowdown: 1.0
  fp8_slowdown: 1.0

# NVIDIA GH200 96 GB, four to a node as in JUPITER. Facts are from Juelich's page on that machine unless noted.
# It has the H100's die, and takes its peaks and its kernels. Its `training` is fitted to a cluster with a power cap.
defaults: [h100, _self_]

name: gh200
chip: gh200
hbm_gib: 95.0  # OpenEuroLLM/oellm-autoexp logs 89.6 GiB as 94.3%
hbm_gb_per_s: 4000.0
devices_per_node: 4
intra_node_topology: mesh
intra_node_gb_per_s: 450.0  # 150 to each of 3 peers
in_switch_reduction: false
inter_node_gbit_per_device: 200.0
host_gb_per_s: 346.0  # NVLink-C2C, as measured in NVIDIA/nvbandwidth, issue 23; about 15% less to the host
devices_per_host_link: 1  # each has its own Grace
host_memory_gib: 480.0  # 120 on each Grace; unchecked
host_memory_gb_per_s: 2048.0  # 512 on each Grace; unchecked

links:
  pair_penalty: 0.001  # not measured: on a mesh a pair fills its one link, as on the Ascend 910B
training:
  gemm_slowdown: 1.374
  attention_slowdown: 1.0
  pointwise_slowdown: 1.0
  fp8_slowdown: 0.9256

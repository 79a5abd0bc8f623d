# NVIDIA GB200, in an NVL72 rack. Facts are from aiconfigurator's system file unless noted.
# It takes the B200's kernels: at this peak, they come within 4% of the best GEMM in stas00/ml-engineering.
defaults: [b200, _self_]

name: gb200
chip: gb200
peak_tflops: 2500.0  # NVIDIA's dgxc-benchmarking counts with 2,450
compute_units: 152  # device logs in public repositories
hbm_gib: 184.0  # assumed: the 185.03 of nvidia-smi, less about 1 that the driver keeps
hbm_gb_per_s: 8000.0
devices_per_node: 4
nodes_per_supernode: 18
intra_node_gb_per_s: 900.0
inter_node_gbit_per_device: 400.0  # unchecked; aiconfigurator assumes 800
host_gb_per_s: 359.0  # NVLink-C2C, as stas00/ml-engineering measured it on a GB300 with a Grace of its own
devices_per_host_link: 2  # two share a Grace; NVIDIA's dgxc-benchmarking
host_memory_gib: 960.0  # 480 on each of two Graces; unchecked
host_memory_gb_per_s: 1024.0  # 512 on each Grace; unchecked
training:
  gemm_slowdown: 0.8982
  attention_slowdown: 1.0
  pointwise_slowdown: 1.0
  fp8_slowdown: 0.8309

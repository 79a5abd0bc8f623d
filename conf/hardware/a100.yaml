# NVIDIA A100 SXM 80 GB. Its fitted constants are those of _shared.yaml.
name: a100
chip: a100
peak_tflops: 312.0  # stas00/ml-engineering
compute_units: 108  # stas00/ml-engineering
hbm_gib: 79.25  # the total in PyTorch's out-of-memory messages
hbm_gb_per_s: 2039.0  # aiconfigurator's system file
intra_node_gb_per_s: 300.0  # 12 NVLinks; stas00/ml-engineering
inter_node_gbit_per_device: 200.0  # as aiconfigurator assumes
host_gb_per_s: 26.0  # PCIe 4 x16; FlagPerf and Azure's AI-benchmarking-guide measured 26.1 and 26.3
devices_per_host_link: 2  # two share a PCIe switch on some hosts (NVIDIA/nvbandwidth, issue 53); on a DGX, unchecked
host_memory_gib: 2048.0  # a DGX A100 640GB; unchecked
host_memory_gb_per_s: 410.0  # its two sockets with eight channels of DDR4-3200; unchecked
nic_port_gbit: 200.0  # HDR InfiniBand
training:  # fitted to published training runs
  gemm_slowdown: 0.9714
  attention_slowdown: 0.8937
  pointwise_slowdown: 0.9939
  fp8_slowdown: 1.0

# NVIDIA L40S, eight to a PCIe server. Facts are from aiconfigurator's system file unless noted.
# No kernel of it was measured, so it takes the A100's constants from _shared.yaml.
name: l40s
chip: l40s
peak_tflops: 362.0
fp8_peak_ratio: 2.0  # 733 TFLOP/s
compute_units: 142  # device logs in public repositories
hbm_gib: 44.39  # what those logs show as usable
hbm_gb_per_s: 864.0
intra_node_topology: pcie
intra_node_gb_per_s: 32.0  # PCIe 4 x16
inter_node_gbit_per_device: 100.0  # four NICs of 200 to a server; unchecked. It varies, and aiconfigurator assumes 400
host_gb_per_s: 26.0  # not measured: the A100's, on the same link
devices_per_host_link: 2  # two to a PCIe switch; unchecked
host_memory_gib: 1024.0  # a usual server; unchecked
host_memory_gb_per_s: 614.0  # two sockets with eight channels of DDR5-4800; unchecked

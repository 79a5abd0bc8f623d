# One core of a CPU as a device, with rough rates.
name: cpu_core
peak_tflops: 0.05
hbm_gib: 8
hbm_gb_per_s: 10
devices_per_node: 2
intra_node_gb_per_s: 1
inter_node_gbit_per_device: 1

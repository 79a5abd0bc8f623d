# A made-up cluster, with only the keys that have no default and its topology.
name: pcie_box
peak_tflops: 312
hbm_gib: 79.25
hbm_gb_per_s: 1935
intra_node_topology: pcie
intra_node_gb_per_s: 32
inter_node_gbit_per_device: 50

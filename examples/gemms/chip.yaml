# A made-up chip, in the keys of DeepFlow's hardware files that are read.
sw_param:
  kernel_launch_overhead: 6e-6
tech_param:
  core:
    operating_frequency: 1.5e9
    num_bundles: 128
    num_mcu_per_bundle: 4
    nominal_flop_rate_per_mcu: 1024
    util: 0.8
  DRAM:
    size: 96 GB
    bandwidth: 3 TB
system_hierarchy:
  num_devices_per_node: 4

# What `shardsweep tune` believes of a cluster before its first run. These are judgements. Only the sizes
# under `error` were chosen, among four sets, on the sweeps of benchmarks/tune_regret.py.

# Each cause slows some constants down together. The logarithm of its slowdown is normal, with this spread.
# In a share of clusters it is faulty instead, and the slowdown then lies anywhere up to the worst.
causes:
  network: {keys: [hardware.inter_node_gbit_per_device], is_rate: true, spread: 0.3, faulty_share: 0.25, worst: 32}
  links in a node: {keys: [hardware.intra_node_gb_per_s], is_rate: true, spread: 0.2, faulty_share: 0.15, worst: 16}
  GEMMs: {keys: [framework.time.gemm_slowdown], spread: 0.1}
  attention: {keys: [framework.time.attention_slowdown], spread: 0.25}
  other kernels: {keys: [framework.time.pointwise_slowdown], spread: 0.3}
  host: {keys: [framework.time.host_kernel_us, framework.time.host_collective_us, framework.time.handoff_us], spread: 0.5}
  waiting in collectives: {keys: [framework.time.collective_wait_us, framework.time.network_wait_us], spread: 0.7}
  overlap: {keys: [framework.time.overlap_exposed_share, framework.time.pipelined_exposed_share], spread: 0.5}
  offload: {keys: [framework.time.host_copy_slowdown, framework.time.host_update_slowdown], spread: 0.7}

# What no cause explains, as spreads of a step time's logarithm.
error:
  common: 0.2 # the same for every layout
  by_layout: [0.03, 0.08, 0.2, 0.5] # alike for similar layouts; the runs tell which of these sizes it has
  knobs_apart: 4.0 # layouts that differ in so many knobs, or doublings of a knob, share 1 / e of that
  own_share: 0.3 # of that variance, the part that no other layout shares
  repeat: 0.01 # between two runs of one layout

# The largest predicted peak that still runs.
memory:
  faulty_share: 0.15 # of clusters in which it lies anywhere from the least share of the expected one
  least_share: 0.3
  by_layout: 0.02 # the spread of its logarithm between layouts
  measured_spread: 0.03 # what is left of the framework's memory_error once a peak has been measured

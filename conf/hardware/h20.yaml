# NVIDIA H20 96 GB. We found no sheet of NVIDIA's: facts are from willitrunai.com and zangshuxian.com unless noted.
# No kernel of it was measured, so it takes the H100's constants. The H100's power limit lowers those,
# and this chip may well come closer to its peak. Its switch, NIC and host are taken as the H100's; unchecked.
defaults: [h100, _self_]

name: h20
chip: h20
peak_tflops: 148.0
fp8_peak_ratio: 2.0  # the sources give this for int8; for fp8, unchecked
compute_units: 78
hbm_gib: 95.33  # what device logs in public repositories show as usable
hbm_gb_per_s: 4000.0
intra_node_gb_per_s: 450.0
training:
  gemm_slowdown: 1.0
  attention_slowdown: 1.0
  pointwise_slowdown: 1.0
  fp8_slowdown: 1.0

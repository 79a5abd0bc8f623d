# Huawei Ascend 910B4, 32 GiB. It takes the 910B2's links and constants, having no measurements of its own.
defaults: [ascend_910b, _self_]

name: ascend_910b4
peak_tflops: 245.8  # 20 cube cores x 1,500 MHz x 8,192 FLOPs
compute_units: 20  # CANN's platform file
hbm_gib: 28.97  # assumed: 32 GiB, less the 3.03 that a 910B2 keeps from the framework
hbm_gb_per_s: 880.0  # 0.8 TiB/s; Ascend/msmodeling

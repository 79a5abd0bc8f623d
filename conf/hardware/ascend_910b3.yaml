# Huawei Ascend 910B3. It takes the 910B2's memory, links and constants, having no measurements of its own.
defaults: [ascend_910b, _self_]

name: ascend_910b3
peak_tflops: 294.9  # 20 cube cores x 1,800 MHz x 8,192 FLOPs
compute_units: 20  # CANN's platform file

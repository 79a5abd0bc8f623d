# DLRM on Criteo's Kaggle data, as in facebookresearch/dlrm's benchmark script.
kind: dlrm
name: dlrm_kaggle
context_len: 1
dense_features: 13
bottom_mlp: [512, 256, 64, 16]
top_mlp: [512, 256, 1]
table_sizes: [1460, 583, 10131227, 2202608, 305, 24, 12517, 633, 3, 93145, 5683, 8351593, 3194, 27, 14992, 5461306,
  10, 5652, 2173, 4, 7046547, 18, 15, 286181, 105, 142572]
exponent: 1.09 # fitted to the distinct rows in batches of 64 to 19,968 of Criteo's Kaggle data
routing_saved_share: 0.76 # benchmarks/example_routing.py on that data: batches of 2,048 over 8 trainers
routing_us_per_example: 173.0 # its CPU time there. Each trainer gives it one core

# MLPerf's first DLRM, on Criteo's Terabyte data with tables capped at 40 million rows (mlcommons/inference).
# Its lookups are taken to be as skewed as the Kaggle data's.
defaults: [dlrm_kaggle, _self_]

name: dlrm_terabyte
bottom_mlp: [512, 256, 128]
top_mlp: [1024, 1024, 512, 256, 1]
table_sizes: [39884406, 39043, 17289, 7420, 20263, 3, 7120, 1543, 63, 38532951, 2953546, 403346, 10, 2208, 11938,
  155, 4, 976, 14, 39979771, 25641295, 39664984, 585935, 12972, 108, 36]

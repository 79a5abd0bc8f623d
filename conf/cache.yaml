defaults:
  - _command
  - _self_

batch_size: 256
lookahead: 200 # Bagpipe's default
row_bytes: 64 # dlrm_kaggle's 16 values in fp32
capacity_max_lookahead: 1000 # how far capacity_gib looks; the window's memory grows with it
trace_batches: 400 # without data=: two windows of the default lookahead

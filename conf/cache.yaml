defaults:
  - _command
  - _self_

batch_size: 256
lookahead: 200 # Bagpipe's default
row_bytes: 64 # dlrm_kaggle's 16 values in fp32

pipeline_config:
  pipeline_num: 4
  num_of_interleave: 2
  micro_batch_num: 16
  num_layer: 28
  memory_limit: 40000
  constant_memory: 1500

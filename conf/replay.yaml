defaults:
  - _command
  - hardware/_shared
  - hardware: a100
  - backend: analytical
  - _self_

devices: null # as many as the trace, or else backend.network, has
passes: 1
groups: null # of Chakra traces; by default the comm_groups.json beside them
trace_format: null # told from the file's content
world_size: null # of the logged run; by default what the log states or implies, or else devices
startup_calls: null # of a verbose log; inferred
step_calls: null # the same
running_totals: false # take the differences of a verbose log's times
slow_factor: 5 # a call this many times slower than predicted, or than its own median, is pointed out

defaults:
  - _command
  - hardware/_shared
  - hardware: a100
  - backend: analytical
  - _self_

devices: null # as many as the trace, or else backend.network, has
passes: 1
groups: null # of Chakra traces; by default the comm_groups.json beside them

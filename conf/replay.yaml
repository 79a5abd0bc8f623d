defaults:
  - _command
  - hardware/_shared
  - hardware: a100
  - backend: analytical
  - _self_

devices: null # as many as the trace, or else backend.network, has
passes: 1

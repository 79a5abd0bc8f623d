defaults:
  - _command
  - hardware/_shared
  - hardware: a100
  - backend: analytical
  - _self_

slow_factor: 5

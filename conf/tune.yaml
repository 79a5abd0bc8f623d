defaults:
  - _command
  - _job
  - search: tpe
  - experiment: null
  - _self_

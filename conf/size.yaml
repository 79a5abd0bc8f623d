defaults:
  - _command
  - _job
  - search: exhaustive
  - experiment: null
  - _self_

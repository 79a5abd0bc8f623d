defaults:
  - _command
  - _job
  - search: null # unused, but an experiment may choose one
  - experiment@_global_: null
  - _self_

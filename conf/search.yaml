defaults:
  - _command
  - _job
  - search: tpe
  - experiment@_global_: null
  - _self_

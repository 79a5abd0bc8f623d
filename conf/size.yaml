defaults:
  - _command
  - _job
  - search: exhaustive
  - experiment@_global_: null
  - _self_

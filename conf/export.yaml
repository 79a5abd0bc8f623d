defaults:
  - _command
  - _job
  - search: null # unused, but an experiment may choose one
  - experiment@_global_: null
  - _self_

to: null # the job's framework

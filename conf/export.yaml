defaults:
  - _command
  - _job
  - search: null # unused, but an experiment may choose one
  - experiment: null
  - _self_

to: null # the job's framework

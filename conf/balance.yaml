defaults:
  - _command
  - _job # used only without layers=
  - search: null # unused, but an experiment may choose one
  - experiment: null
  - _self_

defaults:
  - _command
  - _self_

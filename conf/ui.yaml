defaults:
  - _command
  - _self_

port: 5000

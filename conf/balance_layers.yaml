# balance with layers=FILE, which needs no job.
defaults:
  - _command
  - _self_

# What every command takes.
defaults:
  - tracking: mlflow
  - _self_

format: table
output_dir: null # a new folder under outputs/

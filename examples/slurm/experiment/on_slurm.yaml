# @package _global_
# One Slurm job for each cluster. From a login node, in a folder that the nodes share:
#   shardsweep search -m --config-dir examples/slurm experiment=on_slurm hydra.launcher.partition=cpu
defaults:
  - override /model: llama3_70b
  - override /hydra/launcher: submitit_slurm
train:
  global_batch: 512
hydra:
  sweeper:
    params:
      hardware: a100,h100
      devices: 128,256,512
  launcher:
    timeout_min: 30
    cpus_per_task: 1
    mem_gb: 4
    array_parallelism: 6

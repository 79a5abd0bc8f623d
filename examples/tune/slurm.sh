#!/usr/bin/env bash
# A launcher for `shardsweep tune` on Slurm. It is given a run's folder, which every node must see.
#   TRAINER_DIR=~/Megatron-LM SLURM_PARTITION=gpu shardsweep tune ... launcher=examples/tune/slurm.sh
# srun takes its partition, account and time limit from SLURM_PARTITION, SLURM_ACCOUNT and SLURM_TIMELIMIT.
# It prints the trainer's log, and cancels its job when it is ended.
set -euo pipefail
script=$(realpath "$1/launch.sh")
if ! sizes=$(grep -om1 -- '--nnodes [0-9]* --nproc-per-node [0-9]*' "$script"); then
    echo "$script is missing: tune writes it only for a framework that shardsweep can export to" >&2
    exit 1
fi
read -r _ nodes _ devices_per_node <<<"$sizes"
segment=$(grep -om1 -- '--segment=[0-9]*' "$script" || true)

# shellcheck disable=SC2016 # each node expands these itself
exec srun --job-name=shardsweep-tune --nodes="$nodes" --ntasks-per-node=1 --gpus-per-node="$devices_per_node" \
    --exclusive --kill-on-bad-exit=1 --chdir="${TRAINER_DIR:-.}" ${segment:+"$segment"} \
    bash -c 'PET_MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1) \
        PET_NODE_RANK=$SLURM_NODEID exec bash "$0"' "$script"

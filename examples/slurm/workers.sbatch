#!/usr/bin/env bash
#SBATCH --job-name=shardsweep
#SBATCH --array=1-8
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=04:00:00
#SBATCH --requeue
# Eight workers on one study. A requeued or resubmitted worker resumes it. Further words go to the search:
#   export STUDY_URL=postgresql://me@db/studies MLFLOW_TRACKING_URI=http://mlflow:5000
#   sbatch examples/slurm/workers.sbatch backend=ns3
# Keep the database's password in ~/.pgpass: other users of a node can read a command line.
set -euo pipefail
: "${STUDY_URL:?set it to the URL of a PostgreSQL database}"
: "${MLFLOW_TRACKING_URI:?set it to the address of an MLflow server}"

exec shardsweep search model=llama3_8b hardware=a100 devices=32 train.global_batch=128 \
    search.trials=64 search.study=llama3_8b_on_32 "search.storage=$STUDY_URL" search.heartbeat_s=30 \
    "search.seed=$SLURM_ARRAY_TASK_ID" "$@"

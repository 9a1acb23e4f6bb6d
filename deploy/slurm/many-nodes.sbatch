#!/bin/bash
# A small job that holds the scheduler, submits worker jobs, and replaces those that end.
# Submit it with the Python 3.14 environment that holds scb-dask activated.
#
#     sbatch deploy/slurm/many-nodes.sbatch label MODEL ARCHIVE --out labels.parquet --workers 64
#
# A --cluster flag of yours, or a job file's [cluster] table, replaces the one below.
#
#SBATCH --job-name=scb
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=2-00:00:00
#SBATCH --requeue

# The worker jobs would inherit this job's size.
unset "${!SLURM_MEM_@}" "${!SLURM_CPU@}" SLURM_TRES_PER_TASK
[[ " $* " == *" --cluster"* ]] || { [[ $1 == run ]] && grep -qE '^\[?cluster' "$2"; } ||
    set -- "$@" --cluster slurm,cores=16,memory=32GB,walltime=04:00:00
[[ " $* " == *" --worker-timeout"* ]] || set -- "$@" --worker-timeout 86400
exec scb "$@"

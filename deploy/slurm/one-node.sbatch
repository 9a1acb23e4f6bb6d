#!/bin/bash
# Any scb command inside one allocation. It starts one worker for each core that the memory allows.
# Submit it with the Python 3.14 environment that holds scb-dask activated.
#
#     sbatch deploy/slurm/one-node.sbatch search CORPUS --out run
#
#SBATCH --job-name=scb
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --requeue
exec scb "$@"

#!/bin/bash
# sbatch examples/cluster/slurm.sbatch examples/cluster/sweep.yaml results
# Submit it again after a time limit, and the sweep resumes.
#SBATCH --job-name=mbolab
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --gpus-per-node=4
#SBATCH --time=12:00:00
#SBATCH --signal=B:TERM@120
set -euo pipefail

# Ray listens on the cluster's network. The token keeps other users out.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

# This script runs on the first node, which is also the head.
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
address="${nodes[0]}:$port"
start=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" --min-worker-port=0 --max-worker-port=0)

count_nodes() {
  python -c 'import ray, sys; ray.init(sys.argv[1]); print(len(ray.nodes()))' "$address" 2>/dev/null || echo 0
}

srun --nodes=1 --ntasks=1 --nodelist="${nodes[0]}" "${start[@]}" --head --port="$port" --include-dashboard=false &
until (($(count_nodes) >= 1)); do sleep 2; done
for node in "${nodes[@]:1}"; do
  srun --nodes=1 --ntasks=1 --nodelist="$node" "${start[@]}" --address="$address" &
done
until (($(count_nodes) >= ${#nodes[@]})); do sleep 2; done

# With exec, Slurm's warning signal reaches mbolab, which stores what it has and writes its tables.
exec mbolab run "$1" --out "$2" --address "$address"

#!/bin/sh
# Run the sweep as a Ray Job, so that it outlives this terminal.
#   sh examples/cluster/ray-job.sh http://HEAD:8265 /a/lasting/folder/on/the/head
set -eu
cd "$(dirname "$0")/.."
# The job's working folder is a temporary copy of this one, so the results need an absolute path.
ray job submit --address "$1" --working-dir . -- mbolab run cluster/sweep.yaml --address auto --out "$2"

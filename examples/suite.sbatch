#!/bin/bash
# One shard of a paper's suite for each task of a SLURM job array. See docs/clusters.md.
#
#   sbatch --array=1-49 suite.sbatch suite/ppo-atari --out runs/ppo-atari
#
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120

rlrepro verify "$@" --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" \
    --workers "$SLURM_CPUS_PER_TASK" &
training=$!

# The warning before the time limit reaches this shell alone.
trap 'kill -USR1 $training' USR1
trap 'kill -TERM $training' TERM

# A signal ends `wait` early, while rlrepro is still saving.
while kill -0 $training 2>/dev/null; do wait $training; done
wait $training
status=$?

# Out of time: go back in the queue. After SIGTERM the scheduler decides, so `scancel` is final.
if [ $status -eq $((128 + $(kill -l USR1))) ]; then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}"
fi
exit $status

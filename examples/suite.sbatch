#!/bin/bash
# One shard of a paper's suite for each task of a SLURM job array. See docs/scaling.md.
#
#   sbatch --array=1-49 suite.sbatch suite/ppo-atari --out runs/ppo-atari
#   sbatch --array=7,12 suite.sbatch suite/ppo-atari --out runs/ppo-atari    # those two again
#
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@120

out=runs/verify previous=
for word; do
    [ "$previous" = --out ] && out=$word
    [[ $word == --out=* ]] && out=${word#--out=}
    previous=$word
done

# A later array may hold only some of the tasks, so the first one's count is kept beside the runs.
record="$out/shards-of-${1//[^[:alnum:]]/-}"
shards=$(cat "$record" 2>/dev/null)
last=${SLURM_ARRAY_TASK_MAX:-$SLURM_ARRAY_TASK_COUNT}
if ((last > ${shards:-0})); then
    if ((last != SLURM_ARRAY_TASK_COUNT || ${SLURM_ARRAY_TASK_MIN:-1} != 1)); then
        echo "error: no earlier array in $out had a task $last; submit --array=1-N first" >&2
        exit 2
    fi
    shards=$last
    draft=$record.$SLURM_ARRAY_TASK_ID
    mkdir -p "$out" && echo "$shards" >"$draft" && mv "$draft" "$record" || exit 1
fi

rlrepro verify "$@" --shard "$SLURM_ARRAY_TASK_ID/$shards" --workers "$SLURM_CPUS_PER_TASK" &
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

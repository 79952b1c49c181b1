#!/bin/sh
# Sorts 10 GB for each node of the allocation, three times, and writes dsort-JOBID.json.
#
#   sbatch --nodes 16 bench.sbatch --dir /local/scratch
#
# What follows the script's name goes to dsort bench. Give --dir a node-local disk: the default is
# the directory that you submit from. Set DSORT to the program if it is not on your PATH.

#SBATCH --job-name=dsort
#SBATCH --nodes=4
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=30
#SBATCH --output=dsort-%j.out
# A warning a minute before the time limit leaves time to remove large files.
#SBATCH --signal=B:TERM@60

size="--size=$((10 * SLURM_JOB_NUM_NODES))GB"
case " $* " in *" --size"[\ =]* | *" --input"[\ =]*) size= ;; esac

# With exec, Slurm's signals reach dsort itself.
exec "${DSORT:-dsort}" bench --slurm $size --trials 3 --json "dsort-$SLURM_JOB_ID.json" "$@"

# shellcheck shell=bash
# Removes what Slurm's hooks.sh has set for an srun that is called by its full path.
#
# The stand-ins for srun and sbatch both read this. It takes the job's variables, and leaves a user's own values.

rj_drop_guards() {
    [[ ${SLURM_HOSTFILE-none} != "${RUNJOBS_HOSTFILE-}" ]] || unset SLURM_HOSTFILE
    [[ ${SLURM_OVERLAP-} != 01 ]] || unset SLURM_OVERLAP
    [[ ${SLURM_PROLOG-} != */runjobs-srun-prolog ]] || unset SLURM_PROLOG
    [[ ${SLURM_TASK_PROLOG-} == */runjobs-task-prolog ]] || return 0
    SLURM_TASK_PROLOG=${SLURM_RUNJOBS_PROLOG-}
    [[ $SLURM_TASK_PROLOG ]] || unset SLURM_TASK_PROLOG
}

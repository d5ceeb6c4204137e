"""What is kept with an attempt beside its output: the endings of the files' names, and the limits."""

from executors.model.states import Reason

JOB_DIR = ".d"  # RUNJOBS_JOB_DIR
COPIES = ".artifacts"  # what `artifacts` matched in the job's working folder
NOTES = ".notes"  # what was not kept, and why
COMMAND = ".command"  # where in its text the job failed, or was stopped
STACKS = ".stacks"
COMPARISON = ".compared.out"  # how its files compared with the baseline

IN_JOB_DIR = "$RUNJOBS_JOB_DIR/"  # a glob may begin with this
ON_THEIR_HOST = "remote:"  # before a folder of baselines that is on the host where the jobs run
MOST_BYTES, MOST_FILES = 100 * 2**20, 1000  # that are copied for one attempt
STACK_SECONDS = 20  # that one node may spend on its stacks
OUT_OF_TIME = (Reason.TIMEOUT, Reason.SILENCE, Reason.WATCHDOG)  # the stops before which they are taken

# Shells and launchers, which only wait for the processes that matter. The kernel cuts a name at 15 bytes.
HELPERS = (
    *("sh", "bash", "dash", "zsh", "ksh", "timeout", "time", "tee", "cat", "ssh", "srun", "flux", "pbsdsh"),
    *("aprun", "mpiexec", "mpirun", "mpiexec.hydra", "mpiexec.mpich", "mpirun.mpich", "hydra_pmi_proxy"),
    *("mpiexec.openmpi", "mpirun.openmpi", "orterun", "orted", "prterun", "prted", "flux-job", "pbs_tmrsh"),
)

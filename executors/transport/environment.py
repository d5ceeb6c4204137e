"""Says who runs this process, and which of its variables jobs and the schedulers' clients get."""

import locale
import os
import pwd
import re
from functools import cache

# Python puts one of these locales in LC_CTYPE when it is started in the C locale (PEP 538).
_COERCED = ("C.UTF-8", "C.utf8", "UTF-8")
# A launcher sets one of these in each process that it starts as a rank.
_SIGNS_OF_A_RANK = ("PMI_FD", "PMI_PORT", "PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "PALS_RANKID")
# These tell MPI_Init which rank it is, and how to reach its launcher. Settings that users choose stay.
_OF_A_RANK = re.compile(
    r"""
    PMI_(?!DEBUG$|NO_|MMAP_|CONNECT_|LABEL_|VERSION$).*
    | PMIX_(?!MCA_|DEBUG$|INSTALL_PREFIX$|PREFIX$|HOME$|ROOT$|DIR$|LIB|INC).*
    | OMPI_(COMM_WORLD_.*|UNIVERSE_SIZE|APP_CTX_NUM_PROCS|NUM_APP_CTX|FIRST_RANKS|FILE_LOCATION|ARGV|COMMAND)
    | OMPI_MCA_(ess|ess_base_.*|pmix|orte_(ess_.*|hnp_uri|local_daemon_uri|launch|app_num|num_nodes))
    | OMPI_MCA_orte_(bound_at_launch|precondition_transports|(jobfam|top)_session_dir)
    | PRTE_LAUNCHED | MPI_LOCAL(NRANKS|RANKID) | HYDI_CONTROL_FD
    | PALS_(APID|APINFO|RANKID|LOCAL_RANKID|LOCAL_SIZE|NODEID|SPOOL_DIR)
    | FLUX_(PMI_LIBRARY_PATH|JOB_ID|JOB_SIZE|JOB_NNODES|TASK_RANK|TASK_LOCAL_ID|KVS_NAMESPACE)
    | SLURM_(STEP_.*|STEPID|SRUN_COMM_.*|PMI2_.*|PMIX_MAPPING_SERV|PMIXP_ABORT_AGENT_PORT)
    """,
    re.VERBOSE,
)


def user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # Containers often run under a user number that has no account.
        return os.environ.get("USER") or str(os.getuid())


def for_children() -> dict[str, str]:
    """Returns `os.environ`, less what Python has set for itself and what makes this process an MPI rank."""
    environ = dict(os.environ)
    if any(name in environ for name in _SIGNS_OF_A_RANK):
        environ = {name: value for name, value in environ.items() if not _OF_A_RANK.fullmatch(name)}
    if (ctype := environ.get("LC_CTYPE")) in _COERCED and ctype == locale.setlocale(locale.LC_CTYPE):
        original = _at_start(os.getpid())
        # A worker of pytest-xdist is a second Python, which has inherited what the first has set.
        if original and "PYTEST_XDIST_WORKER" in environ.keys() - original.keys():
            original = _at_start(os.getppid())
        if original is not None:
            del environ["LC_CTYPE"]
            environ |= {name: value for name, value in original.items() if name == "LC_CTYPE"}
    return environ


@cache
def _at_start(pid: int) -> dict[str, str] | None:
    """Returns the variables with which a process was started, or None if the system does not tell."""
    try:
        with open(f"/proc/{pid}/environ", "rb") as file:
            entries = os.fsdecode(file.read()).split("\0")
    except OSError:
        return None
    return {name: value for name, _, value in (entry.partition("=") for entry in entries)}

# shellcheck shell=bash
# Declares every variable that the wrapper's functions share. All else is an argument or a local.
#
# The files in this folder are written for bash 3.2, and use what a later bash has where that is faster.
# scripts.py joins them into programs, and leaves out their comments and their `source` lines. Those lines tell
# the reader, and shellcheck, which variables a file uses.
#
# `export -n` sets a variable and keeps it from the job. A local hides a user's variable of the same name from the
# programs that its function starts, so the functions that lead to a job name their locals rj_* too.

# --- Settings. scripts.py gives them their values.

export -n rj_run=''             # the run's name
export -n rj_dir=''             # the folder of the run's own files
export -n rj_run_dir=''         # the value of RUNJOBS_RUN_DIR
export -n rj_base=''            # the folder in which jobs start
export -n rj_bin=''             # the site's folder of the scheduler's clients, if it names one
export -n rj_clients=''         # the folder of clients.sh's stand-ins, if this scheduler has any
export -n rj_guarded=''         # the names of those clients
export -n rj_queued='' rj_scheduler_kills='' rj_reports_cancels='' # 1 or empty, as in `Abilities`
export -n rj_folder=''          # the folder of a pack's or a shared allocation's submission
export -n rj_whole_nodes=''     # 1 in a shared allocation that holds whole nodes

# --- Constants

export -n rj_newline=$'\n'
export -n rj_claim_taken=199 rj_failed_unrecorded=198 rj_passed_unrecorded=197 # as in model/submissions.py
export -n rj_filter_idles=10 rj_filter_lasts=60 # These are seconds; see rj_await_filters.
export -n rj_ending_signals='TERM INT HUP QUIT XCPU ALRM' rj_other_signals='USR1 USR2 URG WINCH ABRT PROF'

# --- This shell and its place. shell.sh finds out what this bash and this system can do.

export -n rj_version=0          # the version of bash, as in 502 for 5.2
export -n rj_bash=''            # the path of the bash that PATH names
export -n rj_pipes_from=''      # how a pipe can be opened here; see output.sh
export -n rj_adopts=''          # 1 if a job's orphans become this shell's children
export -n rj_is_spent=''        # 1 if the local runner is to give this shell no further job
export -n rj_with_options=()    # a command prefix that gives a program the submitter's shell options
export -n rj_can_pause=''       # 1 once rj_pause has opened its pipe
export -n rj_self=''            # this shell's process id, from its first attempt on
export -n rj_id='' rj_restarts='' rj_nodes='' # the scheduler job's id, number of requeues, and nodes
export -n rj_shares_id=''       # 1 if that id also names the other elements of an array
export -n rj_packed=''          # 1 in a pack or a shared allocation
export -n rj_worker_number=''   # the number, from 0, of a pack's worker
export -n rj_reuses_worker=''   # 1 in an agent's worker that runs one attempt after another
export -n rj_searched_path='' rj_real_clients='' # a PATH, and its folder of the scheduler's own clients
export -n rj_ancestors='' rj_older_orphans='' # what rj_may_have_orphans remembers between jobs
export -n rj_reply=''           # the answer of a function that must not cost the fork of `$( )`

# --- The attempt that is running. A signal's handler can take no arguments, so it finds all that it needs here.

export -n rj_files='' rj_records='' # the paths of its logs and of its records, without their endings
export -n rj_script=''          # the path of the job's text
export -n rj_mark=''            # the value of RUNJOBS_ID, by which the job's processes are found
export -n rj_limit=0 rj_limit_name='' rj_silence=0 rj_attempt_flags='' rj_extras='' # as given to rj_attempt
export -n rj_started=0          # the value of $SECONDS at its start
export -n rj_piped=''           # 1 if it is started as piped.sh says
export -n rj_busy=''            # 1 from the claim to the end record
export -n rj_pid='' rj_code=''  # the job's process, and then its exit code
export -n rj_workers=''         # in a pack's batch script, the processes that take the job's place
export -n rj_copiers=''         # the processes that copy the job's output
export -n rj_bytes=()           # by descriptor, the size of a short output that the wrapper has copied itself
export -n rj_lost=''            # 1 if some output could not be written
export -n rj_timer='' rj_to_timer='' rj_group_probe='' rj_outer_probe='' # see timer.sh and signals.sh
export -n rj_stop=''            # why the wrapper has stopped the job, or could not start it
export -n rj_halted=''          # 1 once the job is over, or is being stopped
export -n rj_signal=''          # the signal that the wrapper has received
export -n rj_fatal=''           # 1 if that signal ends the wrapper
export -n rj_broadcast=''       # 1 if it was also sent to all of the job's processes
export -n rj_early=''           # the signals that came before the job's process was known
export -n rj_woken=''           # 1 if a signal has interrupted `wait` or `read`

# --- What a scheduler's hooks are given or leave. See hooks.sh.

export -n rj_all=''             # the names of a shared allocation's nodes
export -n rj_node='' rj_cpus='' rj_gpus='' rj_memory='' # an agent's node, and what that has
export -n rj_cluster=''         # see rj_name_allocation
export -n rj_task_cpus=0 rj_own_memory=0 # what a job asked for, or 0
export -n rj_threads=1 rj_cpu_ids=() # where the site binds tasks: the CPUs in a core, and the system's ids of each CPU
export -n rj_own_cpus=''        # for each of a job's nodes a word COUNT:PLACES, as in 5:0-3,6
export -n rj_exclusive=''       # 1 for a job that has asked for whole nodes
export -n rj_sees_gpus=''       # 1 for a job that holds no GPU, and is shown all of them
export -n rj_gpu_variables=''   # the variables that hide other jobs' GPUs from it

# --- A shared allocation's batch script, and each of its agents

export -n rj_ending=''          # why it has to end; a signal's handler sets this
export -n rj_children=''        # the processes that it has started
export -n rj_second='' rj_quiet=0 rj_last_active='' # see rj_second_passed and rj_others_were_active
export -n rj_ping=''            # the runner's last ping
export -n rj_holding='' rj_has_company='' # its runner's line, and 1 while there are others; see holdings.sh
export -n rj_half_order=''      # the start of an order that is still being written
export -n rj_watched=''         # the jobs of other nodes that may ask for the stacks of their ranks here
export -n rj_free=''            # the workers that wait for an order
export -n rj_order_of=() rj_pipe_of=() # by a worker's process id, its last order and the descriptor for its next

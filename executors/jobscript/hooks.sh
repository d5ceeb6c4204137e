# shellcheck shell=bash
# Lists the functions that a scheduler's own file may replace, with what they do for a scheduler that has none.
#
# That file is `Abilities.allocation_file`, and is read after this one. docs/developers/writing-an-executor.md describes the
# hooks for the authors of executors. Two more are made from shell text in `Abilities`: rj_ask_scheduler sets rj_id,
# rj_restarts and rj_nodes, and rj_ask_grace prints the seconds between the scheduler's TERM and KILL.
source state.sh

# --- In the job's own process, before it starts

# These remove the traces of our array, and of our pack, from the job's environment.
rj_hide_array() { :; }
rj_hide_pack() { :; }

# Says whether the scheduler has kept the submitter's environment from the job.
rj_env_was_withheld() { false; }

# rj_narrow SHARE...
# Gives the scheduler's variables the size of a job that runs beside others. own_nodes.sh describes a share.
rj_narrow() { :; }

# Corrects RUNJOBS_MPIRUN for what only the job's environment tells.
rj_adapt_launcher() { :; }

# --- In the wrapper, when it stops a job

# rj_is_impatient PROGRAM
# Says whether this is a launcher that answers TERM by killing its tasks. rj_signal_tasks then sends them TERM.
rj_is_impatient() { false; }
rj_signal_tasks() { :; }

# rj_on_nodes NODES COMMAND...
# Runs `COMMAND... NODE` on each of the nodes, beside the job's own tasks, and waits. This is for their stacks.
rj_on_nodes() { echo 'this scheduler has no way to reach it'; }

# --- In the wrapper, when a job has ended

# Sets rj_step_errors to what the launcher has said of steps that it could not start, with + for a space, and | after a line.
rj_find_step_errors() { :; }

# --- In the batch script of a pack whose jobs start parallel steps side by side

rj_prepare_pack() { :; }

# Prints a word NODE:TASKS for each of the pack's nodes.
rj_list_tasks() { :; }

# --- In a shared allocation

# Sets rj_all to the names of the nodes, beginning with this one.
rj_list_nodes() {
    rj_all=$(rj_expand_nodes "$rj_nodes" | sed 1q)
}

# Starts an agent on each of them, with rj_start_each, or with rj_background and rj_become_agent.
rj_start_agents() {
    rj_background rj_become_agent "$rj_all"
}

# In an agent, corrects rj_node, rj_cpus, rj_gpus and rj_memory. It also removes from the environment what the
# agent's launcher has added.
rj_enter_node() { :; }

# In an agent, sets rj_reply to a text that is the same for all commands in this allocation, and for no other.
# Where two clusters share a host, it may set rj_cluster to a number that tells them apart, if it knows one.
rj_name_allocation() { rj_reply=$rj_id; }

# In an agent, fails once the scheduler has lost this node, although the agent still runs.
rj_node_is_up() { :; }

# --- For hooks to call

# rj_client NAME
# Prints the path of a scheduler's client in the site's `bin`, or else its name.
rj_client() {
    if [[ -x $rj_bin/$1 ]]; then echo "$rj_bin/$1"; else echo "$1"; fi
}

# rj_nodes_in FILE
# Prints the names in a node file, each once, with commas between.
rj_nodes_in() {
    awk '!seen[$1]++ { printf "%s%s", comma, $1; comma = "," }' "$1" 2>/dev/null </dev/null
}

# rj_write_program PATH FUNCTION WORD
# Writes a program that calls the function with the word, and then with its own arguments.
rj_write_program() {
    printf '#!%s -p\n%s\n%s %q "$@"\n' "$BASH" "$(declare -f "$2")" "$2" "$3" >"$1.$$" &&
        chmod +x "$1.$$" && mv "$1.$$" "$1"
}

# rj_write_shim NAME FUNCTION CLIENT
# Writes such a program as bin/NAME in the submission's folder, to stand in front of a client in PATH.
rj_write_shim() {
    [[ $rj_folder != *:* ]] || return 1 # PATH cannot hold such a folder.
    mkdir -p "$rj_folder/bin" && rj_write_program "$rj_folder/bin/$1" "$2" "$3"
}

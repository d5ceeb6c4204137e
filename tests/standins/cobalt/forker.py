"""Cobalt's forker: a job's files, its environment, and the launch with its part of the cobaltlog."""

import errno
import os
import time

from tests.standins.cobalt import text
from tests.standins.core import account

LOGIN_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/games:/usr/games"


def launch(cobalt, job):
    """Returns the script's pid, or None after setting the job's return code."""
    if not job.time_limit:
        job.time_limit = cobalt.queues[job.queue]["max_time"]
    job.env["COBALT_JOBID"] = job.id
    job.stdout = job.stdout or f"{job.cwd}/{job.id}.output"
    job.stderr = job.stderr or f"{job.cwd}/{job.id}.error"
    env = _environment(cobalt, job)
    if cobalt.settings["nodefile"]:
        text.append(env["COBALT_NODEFILE"], "".join(f"{node}\n" for node in job.nodes))

    stdout, stdout_path = _open(job, "stdout", job.stdout)
    stderr, stderr_path = _open(job, "stderr", job.stderr)
    try:
        words = ["/usr/bin/cobalt-launcher.py", "--nf", env["COBALT_NODEFILE"], "--jobid", job.id]
        words += ["--cwd", job.cwd]
        for name, value in job.env.items():
            words += ["--env", f"{name}={value}"]
        command = " ".join(f"'{word}'" for word in [*words, job.command, *job.args])
        _log(job, "", f"Command: {command}", "", "Environment:", *(f"{k}={v}" for k, v in env.items()), "")
        if not os.path.isdir(job.cwd):
            _log(
                job,
                f'ERROR: unable to change to the current working directory to "{job.cwd}"; terminating job',
                "ERROR: forker's pre-exec methods failed; terminating job",
            )
            job.returncode = 255
            return None
        _log(
            job,
            "Info: stdin received from /dev/null",
            f"Info: stdout sent to {stdout_path}",
            f"Info: stderr sent to {stderr_path}",
            "",
        )
        return cobalt.spawn([job.command, *job.args], {"PATH": LOGIN_PATH} | env, job.cwd, stdout, stderr)
    except OSError as error:
        os.write(stderr, f"[Errno {error.errno}] {error.strerror}\n".encode())
        job.returncode = 127 if error.errno == errno.ENOENT else 1
        return None
    finally:
        os.close(stdout)
        os.close(stderr)


def _environment(cobalt, job):
    now = int(time.time())
    return job.env | {
        "HOME": account().pw_dir,
        "SHELL": account().pw_shell,
        "USER": job.user,
        "LOGNAME": job.user,
        "COBALT_CONFIG_FILES": "/etc/cobalt.conf",
        "COBALT_NODEFILE": f"{cobalt.state}/cobalt.{job.id}",
        "COBALT_PARTNAME": job.nodes[0],
        "COBALT_PARTSIZE": str(job.procs),
        "COBALT_JOBSIZE": str(job.procs),
        "COBALT_STARTTIME": str(now),
        "COBALT_ENDTIME": str(now + (job.time_limit or 0)),
    }


def _open(job, stream, path):
    try:
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666), path
    except OSError as error:
        text.append(job.log, "\n")
        _log(job, f"ERROR: error opening {stream} file {path}: {error}")
        _log(job, f"WARNING: sending {stream} to /dev/null")
        return os.open(os.devnull, os.O_WRONLY), os.devnull


def _log(job, *lines):
    text.append(job.log, text.stamped(*lines))

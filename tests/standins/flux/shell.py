"""What the job shell and the nested broker do around a batch script. Runs in the job's supervisor."""

import contextlib
import os
import signal
import time

from tests.standins import processes
from tests.standins.flux import ids

CREATE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND


def start(flux, job):
    """Start the script and return its pid. Raises OSError if one of its streams cannot be opened."""
    name = ids.f58(job.id, ids.prefix_for(job.env))
    cwd = job.cwd if os.path.isdir(job.cwd) else "/tmp"

    def path(template):
        return os.path.join(cwd, template.replace("{{id}}", name))

    job.script_path = f"{flux.state}/jobtmp-{job.id}/script"
    job.log = path(job.error or job.output)
    os.mkdir(os.path.dirname(job.script_path))
    with open(os.open(job.script_path, CREATE, 0o700), "w", encoding="utf-8") as file:
        file.write(job.script)

    stdout = os.open(path(job.output), CREATE, 0o666)
    stderr = os.open(job.log, CREATE, 0o666)
    # With no --input, stdin is a pipe whose other end stays open here.
    os.dup2(os.open(path(job.input), os.O_RDONLY) if job.input else os.pipe()[0], 0)

    argv = [job.script_path, *(word.replace("{{id}}", name) for word in job.args)]
    try:
        return flux.spawn(argv, _environment(flux, job, name), cwd, stdout, stderr)
    except OSError as error:
        _log(job, f"error launching process: {error.strerror}", 127)
        job.ending, job.returncode = "exit", 127
        return None


def end(flux, job):
    """Kill what is left of the script's process group, and return the job's wait status."""
    if job.pid:
        processes.send(-job.pid, signal.SIGKILL)
    code = job.returncode
    if job.ending in ("node_fail", "launch"):
        return 1 << 8
    if not job.pid:
        return (128 + signal.SIGHUP if code is None else code) << 8  # None: cancelled while it was starting.
    stopped = job.ending != "exit"
    if stopped and code == -signal.SIGKILL:
        return int(signal.SIGKILL)
    if code < 0:
        how, code = signal.strsignal(-code), 128 - code
    elif stopped and code == 0:
        how, code = "aborted after exit with rc=0", 1
    else:
        how = "Exited"
    if code:
        _log(job, how, code)
    return code << 8


def _environment(flux, job, name):
    env = {key: value.replace("{{id}}", name) for key, value in job.templates.items()}
    env = job.env | env | {"FLUX_ENCLOSING_ID": name, "FLUX_URI": flux.uri(job)}
    if "HOSTNAME" in env:
        env["HOSTNAME"] = job.nodes[0]
    folders = env.get("PATH", os.defpath).split(":")
    if str(flux.bin) not in folders:
        env["PATH"] = ":".join([*folders, str(flux.bin)])
    env.pop("FLUX_JOB_ID", None)
    return env


def _log(job, how, code):
    now = time.time()
    stamp = time.strftime(f"%b %d %H:%M:%S.{int(now % 1 * 1e6):06} UTC %Y", time.gmtime(now))
    elapsed = now - (job.started or now)
    with contextlib.suppress(OSError), open(job.log, "a", encoding="utf-8") as file:
        file.write(f"{stamp} broker.err[0]: rc2.0: {job.script_path} {how} (rc={code}) {elapsed:.1f}s\n")

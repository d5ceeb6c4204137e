"""A real Slurm on hosts that are apart, started by the script `cluster` beside this file."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from executors.testing import Cluster
from executors.testing.project import RUNJOBS, Project
from tests.testbed import missing

SCRIPT = Path(__file__).with_name("cluster")


class Hosts:
    """Commands run as an ordinary user. The test itself sees the shared folder as the file server does."""

    def __init__(self, *options):
        for program in ("slurmd", "munged", "bindfs", "ip"):
            if not shutil.which(program, path=f"{os.environ['PATH']}:/usr/sbin"):
                missing(f"a cluster of several hosts ({program})")
        if os.geteuid() or not os.path.exists("/dev/fuse"):
            missing("a cluster of several hosts (root and /dev/fuse)")
        self.folder = Path(tempfile.mkdtemp(prefix="hosts-", dir="/tmp"))
        self.shared = self.folder / "shared"
        needed = {sys.base_prefix, sys.prefix, str(SCRIPT.parents[2])}
        self.testbed("up", *(word for path in sorted(needed) for word in ("--keep", path)), *options)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.testbed("down")
        shutil.rmtree(self.folder, ignore_errors=True)

    def testbed(self, verb, *words):
        done = subprocess.run([SCRIPT, verb, self.folder, *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def __call__(self, *argv, on="login", root=False):
        return self.testbed("run", "--on", on, *["--root"] * root, *argv)

    def queued(self):
        return self("squeue", "-har", "-o", "%i").split()

    def processes(self, node):
        """The command lines of the user's processes there."""
        return self("sh", "-c", "ps -u tester -o args= || :", on=node, root=True).splitlines()


class ProjectOnHosts(Project):
    """Its commands run on the login host. The default waits stay, since short ones would hide the caches."""

    def __init__(self, hosts, folder):
        cluster = Cluster({"type": "slurm"}, hosts.queued, lambda id: hosts("scancel", id))
        super().__init__(folder, cluster)
        self.hosts = hosts
        for path in (folder, self.shared):
            shutil.chown(path, hosts.shared.stat().st_uid)
        self.inside = ["env", "-C", str(folder), f"RUNJOBS_SITE={folder}/site.yaml"]
        self.inside.append(f"PYTHONPATH={SCRIPT.parents[2]}")
        self.runjobs = [str(SCRIPT), "run", str(hosts.folder), *self.inside, *RUNJOBS]

    def shell(self, text):
        """Runs shell text on the login host, in which $RUNJOBS is the command."""
        return self.hosts(*self.inside, f"RUNJOBS={shlex.join(RUNJOBS)}", "bash", "-ec", text)

    def signal_runner(self, name):
        self.shell(f'for file in .runjobs/*/writer; do kill -s {name} "$(cut -d" " -f2 "$file")"; done')

    def __exit__(self, *error):
        if any(runner.poll() is None for runner in self._started):
            self.signal_runner("TERM")
        super().__exit__(*error)

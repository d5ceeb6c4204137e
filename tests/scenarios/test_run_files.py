"""What a run keeps on disk, and what its jobs leave behind on this machine."""

import os
import signal

from executors.testing.project import HOLD, eventually, output
from tests.standins.processes import alive


def test_shared_text_is_stored_once(project):
    filler = "x" * 5000
    env = {"LONG": f"env-{filler}", "OWN": "${{ n }}"}
    job = {"run": f': run-{filler}\necho "$OWN ${{#LONG}}"', "setup": f": setup-{filler}", "env": env}
    project.jobs({"a": job | {"matrix": {"n": list(range(30))}}})
    assert [output(each) for each in project.run().values()] == [f"{n} 5004\n" for n in range(30)]
    folder = project.journal().parent
    files = [path for path in folder.rglob("*") if path.is_file() and path != project.journal()]
    for kind in "run", "env", "setup":
        assert sum(f"{kind}-{filler}".encode() in path.read_bytes() for path in files) == 1
    own = [*folder.glob("jobs/0/7-*"), *folder.glob("records/0/7.*")]
    assert sorted(path.suffix for path in own) == [".end", ".err", ".out", ".start"]


def test_an_unused_job_folder_is_removed_while_the_run_goes_on(project):
    project.jobs({"a": {"run": "true"}, "b": {"run": HOLD, "needs": "a"}})
    runner = project.start()
    project.await_runs(1)
    jobs = project.journal().parent / "jobs/0"
    eventually(
        lambda: [path.name for path in jobs.glob("*.d")] == ["1-b.1.d"], "only the folder of b is left"
    )
    project.release()
    project.finish(runner)
    assert not list(jobs.glob("*.d"))


def test_a_daemon_with_no_trace_of_its_job_is_ended_unless_it_is_to_be_kept(project):
    run = "env -i setsid sleep 600 >/dev/null 2>&1 & echo $!"
    project.site(max_jobs=1)
    project.jobs(
        {
            "ended": {"run": run},
            "kept": {"run": run, "keep_processes": True, "after": "ended"},
            "next": {"run": run, "after": "kept"},
        }
    )
    jobs = project.run()
    ended, kept, following = (int(output(jobs[name])) for name in ("ended", "kept", "next"))
    assert (alive(ended), alive(kept), alive(following)) == (False, True, False)
    os.kill(kept, signal.SIGKILL)

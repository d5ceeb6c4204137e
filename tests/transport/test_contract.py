"""What every transport must do alike."""

import asyncio
import getpass
import os
import signal
import stat
from shlex import quote

import pytest

from executors.model.errors import Unreachable
from executors.transport.base import NOT_FOUND, TAIL, Completed, File
from executors.transport.ssh import shell
from tests.standins.processes import alive
from tests.transport.conftest import INHERITED
from tests.transport.helpers import AWKWARD, CLIENTS, hang, line_in, ps, sh, tree, until

EVERY_BYTE = bytes(range(256)) + b"\\0101\\c\x001%d\n\n"


@pytest.fixture(params=["local", *CLIENTS])
def transport(request, reach, monkeypatch):
    if request.param == "local":
        for name, value in INHERITED.items():
            monkeypatch.setenv(name, value)
        return reach(None)
    if request.param == "openssh":  # the client and the far shell are independent, so each pair tries one
        monkeypatch.setattr(shell, "BASH", "no-bash")
    return reach(request.getfixturevalue("shared_server").settings(request.param))


async def test_host(transport):
    host = await transport.host()
    assert (host.name, host.user) == (os.uname().nodename, getpass.getuser())
    assert host.home == await sh(transport, 'printf %s "$HOME"')
    assert host.cpus >= 1


async def test_run_reports_code_and_output(transport):
    async def run(script):
        return await transport.run(["sh", "-c", script], timeout=60)

    assert await run(r"cat; printf 'a\377\0b'; echo no >&2; exit 3") == Completed(3, "a\ufffd\0b", "no\n")
    assert await run("kill -KILL $$") == Completed(137, "", "")
    assert (await run("seq 200000")).stdout.split() == [str(n + 1) for n in range(200000)]


async def test_run_of_what_cannot_be_run(transport, tmp_path):
    tree(tmp_path, {"plain": b""})
    for name in "no-such-command", f"{tmp_path}/plain", str(tmp_path):
        done = await transport.run([name], timeout=60)
        assert done.code == NOT_FOUND
        assert name in done.stderr


async def test_run_passes_any_text(transport):
    done = await transport.run(["printf", "%s|", AWKWARD, ""], timeout=60)
    assert done.stdout == f"{AWKWARD}||"
    done = await transport.run(["printenv", "A", "odd-name"], env={"A": AWKWARD, "odd-name": "x"}, timeout=60)
    assert done.stdout == f"{AWKWARD}\nx\n"


async def test_run_drops_variables_for_one_call(transport):
    show = ["sh", "-c", 'echo "$SITE_A,$SITE_B,$SITE_C"']
    done = await transport.run(show, drop=["SITE_*"], keep=["SITE_B"], env={"SITE_C": "c"}, timeout=60)
    assert done.stdout == ",b,c\n"
    assert (await transport.run(show, timeout=60)).stdout == "a,b,\n"


async def test_run_does_not_wait_for_a_daemon(transport):
    pid = int(await sh(transport, "sleep 200 & echo $!"))
    assert alive(pid)
    os.kill(pid, signal.SIGKILL)


async def test_timeout_kills_the_command(transport, tmp_path):
    await transport.host()
    with pytest.raises(Unreachable, match="no answer") as caught:
        await hang(transport, tmp_path / "pid", timeout=0.5)
    assert caught.value.sent and not caught.value.permanent
    pid = await line_in(tmp_path / "pid")
    await until(lambda: not alive(pid))
    assert await sh(transport, "echo on") == "on\n"


async def test_hung_commands_block_nothing_and_die_when_cancelled(transport, tmp_path):
    files = [tmp_path / str(n) for n in range(12)]
    hung = [asyncio.create_task(hang(transport, file)) for file in files]
    pids = [await line_in(file) for file in files]
    assert len(await transport.collect(list(map(str, files)))) == 12
    for task in hung:
        task.cancel()
    await asyncio.wait(hung)
    await until(lambda: not any(map(alive, pids)))
    assert await sh(transport, "echo on") == "on\n"


async def test_replies_do_not_mix(transport):
    outputs = await asyncio.gather(*(sh(transport, 'yes "$1" | head -n 50000', n) for n in range(20)))
    assert outputs == [f"{n}\n" * 50000 for n in range(20)]


async def test_started_lines_outlive_the_transport(transport, tmp_path):
    prelude = tmp_path / "pre lude"
    prelude.write_text('note() { read -r _ <"$1.go"; printf "%s\\n" "$$ $2" >"$1"; }\n')
    notes = [tmp_path / name for name in "ab"]
    for note in notes:
        os.mkfifo(f"{note}.go")
    lines = [f"note {note} {quote(AWKWARD)}" for note in notes]
    processes = await transport.start(str(prelude), lines, "my-label", lambda: None)
    await transport.close()
    for note, process in zip(notes, processes, strict=True):
        assert os.getsid(process.pid) == process.pid
        assert "my-label" in ps("args", process.pid).split()
        note.with_suffix(".go").write_text("\n")
        assert await line_in(note) == f"{process.pid} {AWKWARD}"


async def test_write(transport, tmp_path):
    umask = int(await sh(transport, "umask"), 8)
    tree(tmp_path, {"old": b"much longer than the new"})
    files = [
        File(f"{tmp_path}/new/{AWKWARD}/{AWKWARD}", EVERY_BYTE * 500),
        File(f"{tmp_path}/secret", b"-n", 0o600),
        File(f"{tmp_path}/program", b"", 0o777),
        File(f"{tmp_path}/fixed", b"x", 0o444),
        File(f"{tmp_path}/old", b"short"),
        *(File(f"{tmp_path}/many/{n % 7}/{n}", b"%d" % n) for n in range(200)),
    ]
    await transport.write(files)
    for file in files:
        assert (tmp_path / file.path).read_bytes() == file.data
    for file in files[:4]:
        assert stat.S_IMODE(os.stat(file.path).st_mode) == file.mode & ~umask


async def test_hopeless_writes_are_permanent(transport, tmp_path):
    tree(tmp_path, {"file": b""})
    for path, cause in ("/dev/full", "No space left"), (f"{tmp_path}/file/a/b", "Not a directory"):
        with pytest.raises(Unreachable, match=cause) as caught:
            await transport.write([File(path, b"x")])
        assert caught.value.permanent


async def test_create_has_one_winner(transport, tmp_path):
    tree(tmp_path, {"taken": b"theirs"})
    paths = [f"{tmp_path}/new/{AWKWARD}{n}" for n in range(30)]
    won = await asyncio.gather(
        *(transport.create([*paths, f"{tmp_path}/taken"], b"%d" % n) for n in range(3))
    )
    assert sorted(path for made in won for path in made) == sorted(paths)
    assert all((tmp_path / path).read_bytes() == b"%d" % n for n, made in enumerate(won) for path in made)
    assert (tmp_path / "taken").read_bytes() == b"theirs"


async def test_collect(transport, tmp_path):
    files = {f"{AWKWARD}/{AWKWARD}": EVERY_BYTE, "empty": b"", ".hidden": b"h", "-n": b"n", "*": b"star"}
    files |= {f"many/{n}.end": b"%d\n" % n for n in range(450)}
    long = os.urandom(TAIL + 10)
    tree(tmp_path, files | {"long": long, "unasked": b"", "many/1": b""})
    absent = ["nowhere/a", "empty/a", "empt", "?", *(f"many/{n}.start" for n in range(3000))]
    found = await transport.collect([f"{tmp_path}/{name}" for name in [*files, "long", *absent]])
    assert found == {f"{tmp_path}/{name}": data for name, data in (files | {"long": long[10:]}).items()}


async def test_read_and_remove(transport, tmp_path):
    data = EVERY_BYTE * 2000
    path = str(tree(tmp_path, {AWKWARD: data}) / AWKWARD)
    for offset, limit in (0, 10), (300, 100000), (len(data) - 5, 1 << 20), (len(data) + 5, 10), (3, 0):
        assert await transport.read(path, offset, limit) == data[offset : offset + limit]
    (tmp_path / "link").symlink_to("nowhere")
    await transport.remove([path, f"{tmp_path}/link", f"{tmp_path}/absent"])
    assert os.listdir(tmp_path) == []
    assert await transport.read(path, 0, 10) == b""


async def test_nothing_to_do(transport):
    await transport.write([])
    await transport.remove([])
    assert await transport.create([], b"") == set()
    assert await transport.collect([]) == {}
    assert await transport.start("/dev/null", [], "label", lambda: None) == []


@pytest.mark.parametrize("quick", [False, True])
async def test_folders_are_made_empty_and_removed_only_if_they_stay_so(transport, tmp_path, quick):
    top = tmp_path / "folders"
    empty, used, link, *later = (top / name for name in ("empty", "us ed", "link", "a", "b"))
    await transport.write([File(f"{each}/", b"") for each in (empty, used)], quick=quick)
    (used / ".hidden").touch()
    link.symlink_to(empty)
    stay = {str(used), str(link)}
    assert await transport.remove_empty([str(used), str(link)]) == stay
    assert await transport.remove_empty([str(empty), str(top / "never")]) == set()
    await transport.write([File(f"{each}/", b"") for each in later], quick=quick)
    assert [os.listdir(each) for each in later] == [[], []]
    await transport.remove_empty([str(each) for each in later])
    await transport.close()
    assert set(map(str, top.iterdir())) == stay

"""Uploads and downloads, and archives from a host that means harm."""

import asyncio
import io
import os
import tarfile

import pytest

from executors.model.errors import Unreachable
from executors.transport.remote import PIECE
from executors.transport.ssh.archives import Globs, unpack
from tests.standins.processes import alive
from tests.testbed.sshd import Sshd
from tests.transport.helpers import AWKWARD, files_in, line_in, sh, tree, until

WANTED = {
    "my results/a 1.txt": b"1",
    "deep/.hidden": b"2",
    f"deep/er/{AWKWARD}": b"\0\xff",
    "cell[n=1].log": b"",
    "$(id) 'q' \\t": b"3",
    "b2.dat": b"4",
}
UNWANTED = {"my results/a.csv": b"", "my results/.a.txt": b"", "a2.dat": b"", "b7.dat": b""}
GLOBS = ["my res*/*.txt", "./deep/", "deep/er", "cell[n=1].log", "$(id) 'q' *", "[!a][1-3].dat", "absent*"]


@pytest.fixture
def transport(reach, shared_server, client):
    return reach(shared_server.settings(client))


async def test_upload_sends_what_matches(transport, tmp_path):
    source, target = tree(tmp_path / "source", WANTED | UNWANTED), tmp_path / "far" / "run 1"
    (source / "b2.dat").chmod(0o755)
    (source / "linked").symlink_to(tree(tmp_path / "elsewhere", {"input": b"5"}))
    await transport.upload(str(source), [*GLOBS, "linked"], str(target))
    assert files_in(target) == WANTED | {"linked/input": b"5"}
    assert os.access(target / "b2.dat", os.X_OK)


async def test_upload_never_writes_through_a_link(transport, tmp_path):
    outside, target = tree(tmp_path / "outside", {"a": b"1", "b": b"2"}), tmp_path / "far"
    source = tree(tmp_path / "source", {"in/plain": b""})
    for name in "passed", "named", "kept":
        (source / "in" / name).symlink_to(outside)
    (source / "broken").symlink_to("nowhere")
    await transport.upload(str(source), ["*", "in/passed/a", "in/named"], str(target))
    assert {path.name for path in target.rglob("*") if path.is_symlink()} == {"kept", "broken"}
    assert files_in(target / "in/passed") == {"a": b"1"}
    assert files_in(target / "in/named") == files_in(outside) == {"a": b"1", "b": b"2"}


async def test_download_fetches_what_matches(transport, tmp_path):
    files = WANTED | {f"jobs/0/{n}.out": b"%d" % n for n in range(400)}
    source, target = tree(tmp_path / "source", files | UNWANTED), tmp_path / "near"
    os.link(source / "b2.dat", source / "b3.dat")
    (source / "deep/inside").symlink_to("../b2.dat")
    (source / "deep/outside").symlink_to("../../source/a2.dat")
    files |= {"b3.dat": b"4", "deep/inside": b"4"}
    logs = [f"jobs/0/{n}.out" for n in range(500)]
    written = await transport.download(str(source), GLOBS + logs, str(target))
    assert sorted(written) == sorted(files)
    assert files_in(target) == files


async def test_download_of_nothing_and_of_everything(transport, tmp_path):
    source, target = tree(tmp_path / "source", {"a": b"1"}), str(tmp_path / "near")
    tree(tmp_path, {".beside": b""})
    assert await transport.download(str(source), ["b*", ".*", "../*", f"{source}/a", ""], target) == []
    assert await transport.download(str(tmp_path / "absent"), ["*"], target) == []
    assert await transport.download(str(source), ["."], target) == ["a"]


async def test_large_files_travel_beside_other_calls(transport, tmp_path):
    files = {"big": os.urandom(11 * PIECE + 1)}
    source, far, near = tree(tmp_path / "source", files), tmp_path / "far", tmp_path / "near"

    async def there_and_back():
        await transport.upload(str(source), ["*"], str(far))
        await transport.download(str(far), ["*"], str(near))

    transfer = asyncio.create_task(there_and_back())
    while not transfer.done():
        assert await sh(transport, "echo on") == "on\n"
    await transfer
    assert files_in(far) == files_in(near) == files


async def test_upload_into_a_file_is_permanent(transport, tmp_path):
    tree(tmp_path, {"small": b"", "big": bytes(6 * PIECE)})
    for name in "small", "big":
        with pytest.raises(Unreachable, match="Not a directory") as caught:
            await transport.upload(str(tmp_path), [name], f"{tmp_path}/small/run")
        assert caught.value.permanent


def with_tar(tmp_path, script):
    tar = tree(tmp_path / "bin", {"tar": f"#!/bin/sh\n{script}\n".encode()}) / "tar"
    tar.chmod(0o755)
    return Sshd(tmp_path / "sshd", env={"PATH": f"{tar.parent}:{os.defpath}"})


async def test_endless_download_blocks_nothing_and_stops_when_cancelled(reach, client, tmp_path):
    with with_tar(tmp_path, f"echo $$ >{tmp_path}/pid; exec cat /dev/zero") as server:
        transport = reach(server.settings(client))
        download = asyncio.create_task(transport.download(str(tmp_path), ["bin"], f"{tmp_path}/near"))
        pid = await line_in(tmp_path / "pid")
        assert await sh(transport, "echo on") == "on\n"
        download.cancel()
        await until(lambda: not alive(pid))
        assert await sh(transport, "echo on") == "on\n"
        assert files_in(tmp_path / "near") == {}


async def test_failing_tar_is_an_error(reach, tmp_path):
    with with_tar(tmp_path, "echo 'tar: bin: Cannot open: Stale file handle' >&2; exit 2") as server:
        transport = reach(server.settings("openssh"))
        with pytest.raises(Unreachable, match="Stale file handle") as caught:
            await transport.download(str(tmp_path), ["bin"], f"{tmp_path}/near")
        assert not caught.value.permanent


def archive(*members):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        for name, kind, link in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.mode = kind, link, 0o6755
            member.size = 4 if kind == tarfile.REGTYPE else 0
            tar.addfile(member, io.BytesIO(b"evil"))
    data.seek(0)
    return data


def test_hostile_archive_writes_only_what_was_asked_for(tmp_path):
    before = {"outside/file": b"mine", "near/jobs.yaml": b"mine"}
    near = tree(tmp_path, before) / "near"
    (near / "out").mkdir()
    (near / "out/door").symlink_to(tmp_path / "outside")
    (near / "out/trap").symlink_to(tmp_path / "outside/file")
    file, link, hard = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE
    hostile = archive(
        ("jobs.yaml", file, ""),
        ("../outside/file", file, ""),
        (f"{tmp_path}/outside/file", file, ""),
        ("out/../jobs.yaml", file, ""),
        ("out/door/file", file, ""),
        ("out/door/folder", tarfile.DIRTYPE, ""),
        ("out/absolute", link, f"{tmp_path}/outside"),
        ("out/relative", link, "../../outside"),
        ("out/indirect", link, "door/file"),
        ("out/later", link, "up/../outside"),
        ("out/up", link, ".."),
        ("out/up/jobs.yaml", file, ""),
        ("out/hard", hard, "../near/jobs.yaml"),
        ("out/pipe", tarfile.FIFOTYPE, ""),
        ("out/trap", file, ""),
    )
    assert unpack(hostile, Globs(["out"]), str(near)) == ["out/up", "out/trap"]
    assert sorted(os.listdir(near / "out")) == ["door", "trap", "up"]
    assert os.listdir(tmp_path / "outside") == ["file"]
    assert files_in(tmp_path) == before | {"near/out/trap": b"evil"}
    assert not (near / "out/trap").stat().st_mode & 0o6000

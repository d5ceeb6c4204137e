"""Has a warm server run the job, which spares it the import of pytest and its plug-ins.

It takes the wrapper's process id and the command that starts a server. The job is on descriptor 3,
and the server's program on 4. It exits with the job's code, or with 199 if no server took the job. Every job
starts this, so it imports next to nothing, not even `os`.
"""

import _socket
import marshal
import posix
import sys

NOT_TAKEN = 199
LARGE_PRIME = 10**18 + 3
OWN_VALUES = (posix.environ.get(b"RUNJOBS_JOB"), posix.environ.get(b"RUNJOBS_HOSTFILE"))
# These variables only say which of the run's jobs this is, or how bash got here.
OWN = {
    name: value
    for name, value in posix.environ.items()
    if name.startswith(b"RUNJOBS_") or name in (b"_", b"OLDPWD", b"SHLVL") or value in OWN_VALUES
}


def circumstances() -> bytes:
    """Jobs share a server only if their processes would be alike in all of this."""
    variables = sorted(pair for pair in posix.environ.items() if pair[0] not in OWN)
    found: list[object] = [OWN[b"RUNJOBS_RUN_DIR"], sys.executable, sys.argv[2:], posix.getcwd(), variables]
    found += [posix.sched_getaffinity(0), posix.readlink("/proc/self/ns/mnt")]
    for path in ("/proc/self/cgroup", "/proc/self/limits"):
        if posix.access(path, posix.R_OK):
            with open(path, "rb") as file:
                found.append(file.read())
    return ascii(found).encode()


def start_server(address: str) -> None:
    """Does nothing if another job was first. The server must not count as a process of this job."""
    import os

    listener = _socket.socket(_socket.AF_UNIX)
    try:
        listener.bind(address)
    except OSError:
        return
    listener.listen(128)
    if not os.fork():
        try:
            if "RUNJOBS_ID" in os.environ:  # A listing may be no job.
                os.setpgid(0, os.getpgid(int(sys.argv[1])))  # The wrapper spares its own process group.
            if not os.fork():
                os.dup2(listener.fileno(), 3)
                for descriptor in (0, 1, 2):
                    os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
                variables = {name: value for name, value in os.environ.items() if name != "RUNJOBS_ID"}
                os.execvpe(sys.argv[2], sys.argv[2:], variables)
        finally:
            os._exit(0)
    listener.close()
    os.wait()


def hand_over() -> _socket.socket:
    key = circumstances()
    address = f"\0runjobs-pytest-{posix.getuid()}-{int.from_bytes(key, 'big') % LARGE_PRIME}"
    with open(3, "rb", closefd=False) as file:
        request = marshal.dumps((key, sys.argv[1], OWN, file.read()))
    server = _socket.socket(_socket.AF_UNIX)
    if server.connect_ex(address):
        start_server(address)
        server.connect(address)
    peer = server.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    if int.from_bytes(peer[4:8], sys.byteorder) != posix.geteuid():
        raise PermissionError
    streams = b"".join(descriptor.to_bytes(4, sys.byteorder) for descriptor in (1, 2))
    server.sendmsg([len(request).to_bytes(8, "big")], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
    server.sendall(request)
    if not server.recv(1):
        raise ConnectionError
    return server


if __name__ == "__main__":
    try:
        connection = hand_over()
    except OSError:
        posix._exit(NOT_TAKEN)
    posix._exit((connection.recv(1) or b"\1")[0])

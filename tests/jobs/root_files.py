"""What the tests of the ROOT plugins share. Importing this skips them in a build without the plugins."""

import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import h5py
import harness
import numpy as np
import pytest

PLUGIN = next(harness.PREFIX.glob("lib*/calopipe/root_input.so"), None)
if PLUGIN is None:
    pytest.skip("needs the ROOT plugins: ./bootstrap check --with-root", allow_module_level=True)

# The programs of the ROOT that the plugins link.
ROOT = Path(re.search(r"libCore\S* => (\S+)", subprocess.check_output(["ldd", PLUGIN], text=True))[1]).parents[1]
ENVIRONMENT = os.environ | {"PATH": f"{ROOT / 'bin'}:{os.environ['PATH']}"}
COPY = """
[input]
module = hdf5_input
files = in.root
[output]
module = hdf5_output
file = out.h5
collections = hits
"""


def run_root(folder, code):
    """What ROOT's interpreter prints for the body of a function."""
    (folder / "macro.C").write_text(f"void macro() {{\n{code}\n}}\n")
    command = ["root", "-b", "-l", "-q", "macro.C"]
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "rror" not in done.stderr, done.stderr
    return done.stdout


def datasets(path):
    """The events and collections of an HDF5 file."""
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, item: found.update({name: item[()]}) if isinstance(item, h5py.Dataset) else None)
    return {name: values for name, values in found.items() if not name.startswith("provenance")}


def assert_same(ours, theirs):
    """The same columns with the same bits. Only what comes from sums or from trigonometry may differ by rounding."""
    ours, theirs = datasets(ours), datasets(theirs)
    assert sorted(ours) == sorted(theirs)
    for name, values in theirs.items():
        assert ours[name].dtype == values.dtype, name
        if values.dtype.kind == "f" and re.search(r"^showers|/(eta|phi|et)$", name):
            np.testing.assert_array_max_ulp(ours[name], values, 1)
        else:
            np.testing.assert_array_equal(ours[name], values, name)


# XRootD has no option for the address that it listens on.
ON_LOOPBACK = """
#include <netinet/in.h>
#include <sys/syscall.h>
#include <unistd.h>
int bind(int socket, const struct sockaddr *address, socklen_t size) {
    if (address->sa_family == AF_INET)
        ((struct sockaddr_in *)address)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return address->sa_family == AF_INET6 ? -1 : syscall(SYS_bind, socket, address, size);
}
"""


@contextmanager
def xrootd():
    """A server on loopback. Gives the folder that it serves, and that folder's URL."""
    if not (program := shutil.which("xrootd", path=ENVIRONMENT["PATH"])):
        pytest.skip("needs xrootd")
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        os.chmod(folder, 0o777)  # it refuses to run as the superuser
        subprocess.run(
            ["cc", "-shared", "-fPIC", "-xc", "-", "-o", f"{folder}/bind.so"], input=ON_LOOPBACK.encode(), check=True
        )
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
        probe.close()
        command = [
            program,
            "-I",
            "v4",
            "-p",
            str(address[1]),
            "-a",
            folder,
            *["-R", "nobody"] * (os.getuid() == 0),
            folder,
        ]
        with subprocess.Popen(command, cwd=folder, env=ENVIRONMENT | {"LD_PRELOAD": f"{folder}/bind.so"}) as server:
            try:
                while not is_listening(address):
                    assert server.poll() is None
                    time.sleep(0.05)
                yield Path(folder), f"root://127.0.0.1:{address[1]}/{folder}"
            finally:
                server.kill()


def is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0

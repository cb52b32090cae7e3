"""A real SLURM of one node, from Debian's slurm-wlm and munge, that listens on loopback only."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

SEARCH = f"{os.environ['PATH']}:/usr/sbin"
SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={keys}/socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=32000
PartitionName=plain Nodes=ALL Default=YES State=UP
PartitionName=accelerated Nodes=ALL State=UP
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def output_of(*line):
    return subprocess.run(line, capture_output=True, text=True, check=False).stdout


@contextmanager
def one_node_slurm(folder):
    """Yields a function that gives the partition of every job so far."""
    if not all(shutil.which(x, path=SEARCH) for x in ("munged", "slurmctld", "slurmd")):
        pytest.skip("needs slurm-wlm and munge")
    with ExitStack() as stack:

        def start(program, *options):
            log = stack.enter_context((folder / f"{program}.log").open("w"))
            line = [shutil.which(program, path=SEARCH), *options]
            process = stack.enter_context(subprocess.Popen(line, stdout=log, stderr=log))
            stack.callback(process.terminate)

        def wait_until(ready):
            deadline = time.monotonic() + 60
            while not ready():
                assert time.monotonic() < deadline, [x.read_text() for x in folder.glob("*.log")]
                time.sleep(0.2)

        keys = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # a socket's path is short
        (keys / "key").write_bytes(os.urandom(128))
        (keys / "key").chmod(0o600)
        names = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        start("munged", "--foreground", "--force", *(f"--{x}={keys / y}" for x, y in names.items()))
        wait_until((keys / "socket").exists)

        values = {"host": socket.gethostname().split(".")[0], "user": getpass.getuser()}
        values |= {"ports": (free_port(), free_port()), "keys": keys, "folder": folder}
        (folder / "slurm.conf").write_text(SETTINGS.format(**values))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        for name in ("state", "spool"):
            (folder / name).mkdir()
        stack.enter_context(pytest.MonkeyPatch.context()).setenv(
            "SLURM_CONF", str(folder / "slurm.conf")
        )
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_until(lambda: "idle" in output_of("sinfo"))
        yield lambda: output_of("squeue", "-h", "-t", "all", "-S", "i", "-o", "%P").split()

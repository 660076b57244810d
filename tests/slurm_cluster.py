"""A real single-node Slurm that listens on loopback only and keeps all its files in one folder."""

import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import pytest

from sweep_helpers import until

_CONFIG = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
ReturnToService=2
KillWait=2
MaxArraySize=50
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0,max_array_tasks=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
NodeName=absent NodeAddr=127.0.0.1 Port={ports[2]} CPUs=2 RealMemory=8000 Gres=gpu:1 State=DOWN
PartitionName=main Nodes={host} Default=YES State=UP
PartitionName=urgent Nodes={host} PriorityTier=2 State=UP
PartitionName=closed Nodes={host} State=DOWN Hidden=YES
PartitionName=gpu Nodes=absent State=DOWN
"""


_SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin"
_USER = "nobody"


def slurm(*command):
    """As the administrator."""
    environment = os.environ | {"PATH": _SEARCH_PATH}
    return subprocess.check_output(command, text=True, env=environment).strip()


@contextmanager
def running_slurm():
    """Jobs in `main` run, those in `urgent` preempt them, and those in `closed` and `gpu` wait.

    The Slurm commands on the path run as an ordinary user, from whom `closed` is hidden.
    """
    programs = ("mungekey", "munged", "slurmctld", "slurmd", "sbatch", "setpriv")
    if not all(shutil.which(name, path=_SEARCH_PATH) for name in programs) or os.geteuid():
        pytest.skip("needs root and the packages slurm-wlm and munge")
    with ExitStack() as stack:
        # Not pytest's folder: munge wants every parent folder open to all.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp")))
        folder.chmod(0o755)
        for name in ("state", "spool", "bin"):
            (folder / name).mkdir()
        host = socket.gethostname().partition(".")[0]
        sockets = [stack.enter_context(socket.socket()) for _ in range(3)]
        for reserved in sockets:
            reserved.bind(("127.0.0.1", 0))
        ports = [reserved.getsockname()[1] for reserved in sockets]
        for reserved in sockets[:2]:  # the third stays ours, and stands for a node that is down
            reserved.close()
        config = _CONFIG.format(folder=folder, host=host, ports=ports)
        (folder / "slurm.conf").write_text(config)
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        as_user = f"setpriv --reuid={_USER} --regid={pwd.getpwnam(_USER).pw_gid} --clear-groups"
        for name in ("sbatch", "squeue", "sinfo", "scontrol"):
            # A job, which requeues itself, is that user already.
            script = f'[ "$(id -u)" = 0 ] && as="{as_user}"\nexec $as {shutil.which(name)} "$@"'
            (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / "bin" / name).chmod(0o755)
        patch.setenv("PATH", f"{folder / 'bin'}:{_SEARCH_PATH}")
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))

        slurm("mungekey", "--create", f"--keyfile={folder}/munged.key")
        files = [f"--{kind}-file={folder}/munged.{kind}" for kind in ("key", "pid", "log", "seed")]
        munged = ["munged", f"--socket={folder}/munge.socket", *files]
        for command in (munged, ["slurmctld"], ["slurmd", "-N", host]):
            subprocess.run(command, check=True)
            pid_file = folder / f"{command[0]}.pid"
            until(lambda: pid_file.exists() and pid_file.read_text(), 30)  # noqa: B023
            stack.callback(_stop, pid_file)
        until(lambda: slurm("sinfo", "--noheader", "--partition=main", "-o%t") == "idle", 60)
        yield


@cache
def can_user_run_jobs():
    """Not where Python itself lies in the administrator's home."""
    user = {"user": _USER, "group": pwd.getpwnam(_USER).pw_gid, "extra_groups": [], "cwd": "/"}
    command = ["sh", "-c", '"$0" -c "import tabbench"', sys.executable]
    return subprocess.run(command, capture_output=True, **user).returncode == 0


def cancel_everything():
    for user in (_USER, "root"):
        slurm("scancel", f"--user={user}")
    until(lambda: not slurm("squeue", "--noheader"))


def _stop(pid_file):
    with suppress(psutil.NoSuchProcess, FileNotFoundError):
        daemon = psutil.Process(int(pid_file.read_text()))
        daemon.terminate()
        until(lambda: daemon.status() == psutil.STATUS_ZOMBIE, 60)

"""Far sides on this machine: a real sshd on 127.0.0.1, a bare environment, and an ARM CPU."""

import contextlib
import getpass
import importlib.metadata
import os
import pwd
import shlex
import shutil
import socket
import subprocess
import sys
import time
import venv
from dataclasses import dataclass
from pathlib import Path

import debian

CPUINFO = """processor\t: 0
Features\t: fp asimd aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc asimddp
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x4
CPU part\t: 0xd0b
CPU revision\t: 1

"""


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def environment(folder, *packages):
    """The interpreter of one that has only these of our packages."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/python*/site-packages")
    for package in map(importlib.metadata.distribution, packages):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            (site / top).symlink_to(package.locate_file(top))
    return folder / "bin" / "python"


@dataclass(frozen=True)
class Server:
    address: str
    programs: Path
    """For PATH. Its `ssh` is the real one, with a config of the test's."""
    login: Path
    """A script that each login sources."""
    cache: Path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def sshd(folder):
    program, variables = Path("/usr/sbin/sshd"), {}
    if not (program.exists() and shutil.which("ssh")):
        root = debian.unpacked("sshd", "openssh-server", "openssh-client")
        program = root / "usr/sbin/sshd"
        variables = {"LD_LIBRARY_PATH": debian.libraries(root), "PATH": str(root / "usr/bin")}
    ssh, keygen = (
        shutil.which(name) or shutil.which(name, path=variables["PATH"])
        for name in ("ssh", "ssh-keygen")
    )
    if not os.geteuid():  # As root, sshd gives up its rights to this user, in this folder.
        Path("/run/sshd").mkdir(0o755, exist_ok=True)
        if "sshd" not in {user.pw_name for user in pwd.getpwall()}:
            subprocess.run(["/usr/sbin/useradd", "--system", "sshd"], check=True)
    for key in ("host", "user"):
        subprocess.run([keygen, "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    port, login, cache = free_port(), script(folder / "login", ""), folder / "cache"
    enter = script(
        folder / "enter",
        f'export SHAPEBENCH_CACHE={cache} TMPDIR={folder}; . {login}; eval "$SSH_ORIGINAL_COMMAND"',
    )
    settings = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": folder / "host",
        "AuthorizedKeysFile": folder / "user.pub",
        "ForceCommand": enter,
        "PidFile": "none",
        **dict.fromkeys(["StrictModes", "UsePAM", "PasswordAuthentication"], "no"),
    }
    if session := next(program.parents[1].glob("lib/openssh/sshd-session"), None):
        settings["SshdSessionPath"] = session
    if authentication := next(program.parents[1].glob("lib/openssh/sshd-auth"), None):
        settings["SshdAuthPath"] = authentication
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(
        f"IdentityFile {folder}/user\nUserKnownHostsFile {folder}/known\nBatchMode yes\n"
    )
    script(folder / "bin" / "ssh", f'exec {ssh} -F {folder}/config "$@"')
    command = [program, "-D", "-e", "-f", os.devnull, *(f"-o{k}={v}" for k, v in settings.items())]
    log = (folder / "log").open("w")
    with log, subprocess.Popen(command, env=variables, stderr=log) as process:
        try:
            while "listening" not in (said := (folder / "log").read_text()):
                assert process.poll() is None, said
                time.sleep(0.05)
            yield Server(
                f"ssh://{getpass.getuser()}@127.0.0.1:{port}", folder / "bin", login, cache
            )
        finally:
            process.kill()


@dataclass(frozen=True)
class Arm:
    address: str
    python: Path
    programs: Path
    """For PATH, with a cross compiler."""


def arm(folder):
    """A Cortex-A76 under qemu-user, with NumPy and the runtimes at our own versions."""
    tools = debian.unpacked(
        "arm-tools", "qemu-user", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"
    )
    root = debian.unpacked("arm", "python3", "libstdc++6", architecture="arm64")
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc/cpuinfo").write_text(CPUINFO)  # Without it, ONNX Runtime crashes on import.
    python = (root / "usr/bin/python3").resolve()
    names = ("numpy", "onnxruntime", "apache-tvm", "apache-tvm-ffi")
    pins = [f"{name}=={importlib.metadata.version(name)}" for name in names]
    pins.append("ml-dtypes!=0.7.0")  # Emulated, its import takes half a minute.
    where = ["--python-platform", "aarch64-manylinux_2_35", "--target", folder / "site"]
    where += ["--python", sys.executable, "--python-version", python.name.removeprefix("python")]
    subprocess.run([sys.executable, "-m", "uv", "pip", "install", "-q", *where, *pins], check=True)

    def wrapped(name, *options):
        real = shlex.join([str(tools / "usr/bin" / name), *options])
        line = f'LD_LIBRARY_PATH={debian.libraries(tools)} exec {real} "$@"'
        return script(folder / "bin" / name, line)

    wrapped("aarch64-linux-gnu-gcc", f"--sysroot={tools}", f"-B{tools}/usr/bin/aarch64-linux-gnu-")
    variables = ["-E", f"PYTHONHOME={root}/usr", "-E", f"PYTHONPATH={folder}/site"]
    qemu = wrapped("qemu-aarch64", "-cpu", "cortex-a76", "-L", str(root), *variables)
    return Arm(f"exec:{qemu}", python, folder / "bin")

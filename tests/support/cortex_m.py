"""A Cortex-M4 board under QEMU. What its program prints and returns comes by semihosting."""

import os
import subprocess

import debian

START = """
extern void _start(void);

static void reset(void) {
  *(volatile unsigned *)0xE000ED88 |= 0xF << 20; /* Turns the floating-point unit on. */
  _start();
}

/* The top of the stack, and where to begin. */
__attribute__((section(".vectors"), used)) static void *const vectors[] = {
    (void *)0x20400000, reset};
"""
CPU = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]


def run(sources, work):
    """Build the C files in that folder, and run them."""
    root = debian.unpacked(
        "cortex-m", "gcc-arm-none-eabi", "libnewlib-arm-none-eabi", "qemu-system-arm"
    )
    environment = os.environ | {"LD_LIBRARY_PATH": debian.libraries(root)}
    environment["PATH"] = os.pathsep.join([str(root / "usr/bin"), os.environ["PATH"]])
    (work / "start.c").write_text(START)
    newlib = ["-isystem", root / "usr/include/newlib", "-B", root / "usr/lib/arm-none-eabi/newlib"]
    link = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", "-lm", "-o", work / "m4.elf"]
    files = [work / "start.c", *sources.glob("*.c")]
    build = ["arm-none-eabi-gcc", "-std=c11", "-O2", *CPU, *newlib, *files, *link]
    subprocess.run(build, env=environment, check=True)
    board = ["-M", "mps2-an386", "-nodefaults", "-display", "none", "-semihosting"]
    return subprocess.run(
        ["qemu-system-arm", *board, "-kernel", work / "m4.elf"],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )

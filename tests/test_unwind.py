"""The unwinder alone, natively and cross-built: on hand-built CFI, and against libgcc at random instants."""

import json
import platform

import pytest

from harness import ROOT, build, run

IS_QEMU_5 = "version 5." in run("qemu-aarch64", "--version").stdout
# From qemu 6 on, a cheaper algorithm can sign return addresses.
CPU = "max" if IS_QEMU_5 else "max,pauth-impdef=on"
QEMU = ["qemu-aarch64", "-cpu", CPU, "-L", "/usr/aarch64-linux-gnu"]


def with_unwinder(program, *flags, cpu=platform.machine()):
    """The command that runs a program built together with the unwinder."""
    other = "x86_64" if cpu == "aarch64" else "aarch64"
    sources = [path for path in sorted(ROOT.glob("src/unwind/*.[cS]")) if not path.stem.endswith(other)]
    executable = build(program, f"-I{ROOT / 'src'}", *sources, *flags, "-lm", compiler=f"{cpu}-linux-gnu-gcc")
    return [executable] if cpu == platform.machine() else [*QEMU, executable]


def test_hand_built_cfi():
    assert run(*with_unwinder("unwind_cases.c", "-O0", "-fsanitize=address,undefined")).stdout.endswith(" 0 failed\n")


def test_hand_built_cfi_on_aarch64():
    assert run(*with_unwinder("unwind_cases.c", "-O0", cpu="aarch64")).stdout.endswith(" 0 failed\n")


def assert_agrees_with_libgcc(command, samples, **options):
    result = json.loads(run(*command, samples, **options).stdout)
    assert result["compared"] > samples / 2 and result["signal_frames"] > samples
    assert result["different"] == result["rule_mismatches"] == 0
    assert result["broken"] <= samples / 200


@pytest.mark.parametrize("flags, env", [([], {}), ([], {"LD_BIND_NOT": 1}), (["-fuse-ld=lld"], {})],
                         ids=["plain", "through the loader's resolver", "PLT without CFI"])
def test_walks_from_signals_agree_with_libgcc(flags, env):
    assert_agrees_with_libgcc(with_unwinder("unwind_differential.c", *flags), 3000, env=env)


def test_walks_agree_with_libgcc_on_aarch64_with_signed_return_addresses():
    command = with_unwinder("unwind_differential.c", "-mbranch-protection=standard", cpu="aarch64")
    # The CFI of glibc 2.36's lazy resolver forgets the 16 bytes that the PLT pushed, so no walk gets through it.
    assert_agrees_with_libgcc(command, 1000, env={"LD_BIND_NOW": 1})

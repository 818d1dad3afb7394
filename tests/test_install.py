"""The installed tree and the packages."""

import re
import shutil
import tarfile
from pathlib import Path

import pytest

from harness import BUILD, HAS_GLIBC_2_34, ROOT, Folded, build, run

USER_PROGRAM = "#include <sonde.h>\nint main(void) { return 0; }\n"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A tree that was staged with DESTDIR, then moved away from its prefix."""
    stage = tmp_path_factory.mktemp("stage")
    run("cmake", "--install", BUILD, "--prefix", "/opt/sonde", env={"DESTDIR": stage})
    return (stage / "opt/sonde").rename(stage / "moved")


def test_the_tree_is_whole(installed):
    expected = [
        "bin/cargo-sonde", "share/sonde/rust/Cargo.toml", "share/sonde/rust/src/lib.rs",
        "bin/sonde", "include/sonde.h", "lib/libsonde.so", "lib/libsonde.so.1", "lib/sonde/libsonde.so.1",
        "share/man/man1/sonde.1", "share/man/man1/sonde-run.1", "share/bash-completion/completions/sonde",
        "share/zsh/site-functions/_sonde", "share/fish/vendor_completions.d/sonde.fish", "share/doc/sonde/copyright",
        "share/doc/sonde/docs/guides/slow.md", "share/doc/sonde/examples/demo.c",
    ]
    assert [name for name in expected if not (installed / name).is_file()] == []


def test_the_runtime_needs_libc_alone(installed):
    dynamic = run("readelf", "-d", installed / "lib/libsonde.so").stdout
    assert "soname: [libsonde.so.1]" in dynamic
    needed = {name for name in re.findall(r"library: \[(.*)]", dynamic) if not name.startswith("ld-")}
    assert needed == {"libc.so.6"} | (set() if HAS_GLIBC_2_34 else {"libpthread.so.0", "libdl.so.2"})


@pytest.mark.parametrize("folder", ["plain", "with a space"])
def test_a_moved_tree_profiles_with_its_own_runtime(installed, folder):
    tree = shutil.copytree(installed, Path.cwd() / folder, symlinks=True)
    Path("link").symlink_to(tree / "bin/sonde")
    program = build(ROOT / "bench/workloads/churn.c")

    maps = run("./link", "run", "-q", "-o", "a.sonde", "sh", "-c", '"$0" 1000; cat /proc/self/maps', program).stdout
    assert f"{tree}/lib/libsonde.so" in maps and str(BUILD / "lib") not in maps
    profile = Folded.parse(run("./link", "export", "a.sonde", "--format", "folded", "-m", "allocs").stdout)
    assert profile.leaf("leaf_a") + profile.leaf("leaf_b") == 1000


def test_a_missing_runtime_is_named(installed):
    shutil.copytree(installed / "bin", "bin")
    assert "libsonde.so.1" in run("bin/sonde", "run", "true", status=125).stderr


def test_an_old_kernel_is_refused(installed):
    assert "Linux 5.4" in run("setarch", "--uname-2.6", installed / "bin/sonde", "run", "true", status=125).stderr


def test_pkg_config_finds_a_moved_tree(installed):
    flags = run("pkg-config", "--cflags", "--libs", "sonde", env={"PKG_CONFIG_PATH": installed / "lib/pkgconfig"})
    Path("user.c").write_text(USER_PROGRAM)
    run("gcc", "user.c", "-o", "user", "-Wl,--no-as-needed", *flags.stdout.split())
    assert str(installed) in run("ldd", "user", env={"LD_LIBRARY_PATH": installed / "lib"}).stdout


def test_pkg_config_links_the_archive(installed):
    variables = {"PKG_CONFIG_PATH": installed / "lib/pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", "sonde-static", env=variables)
    run("gcc", "-static", ROOT / "examples/library.c", "-o", "user", *flags.stdout.split())
    assert "200000 allocations" in run("./user", env={"PATH": installed / "bin"}).stdout


def test_cmake_finds_a_moved_tree(installed):
    Path("user.c").write_text(USER_PROGRAM)
    Path("CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.18)
        project(user C)
        find_package(Sonde 1 REQUIRED)
        add_executable(user user.c)
        target_link_libraries(user PRIVATE Sonde::sonde)
        add_executable(wrapped user.c)
        target_link_libraries(wrapped PRIVATE Sonde::static)
    """)
    run("cmake", "-S", ".", "-B", "out", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={installed}")
    run("cmake", "--build", "out")
    run("out/user")
    assert "SONDE_CPU" in run("out/wrapped", env={"SONDE_CPU": "x"}).stderr


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs Debian's packaging tools")
def test_the_packages_hold_the_tree_and_name_every_library():
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", Path.cwd())
    (deb,), (tarball,) = Path().glob("*.deb"), Path().glob("*.tar.gz")
    assert "./usr/bin/sonde" in run("dpkg-deb", "--contents", deb).stdout
    with tarfile.open(tarball) as archive:
        assert any(name.endswith("/lib/libsonde.so.1") for name in archive.getnames())

    sources = "".join(path.read_text() for path in (ROOT / "src").rglob("*.[ch]"))
    loaded_on_demand = re.findall(r'DYNAMIC_LOAD\([^;]*\.so\.\d+",\s*"([^"]+)"\)', sources)
    named = re.split(r"[\s,|]+", run("dpkg-deb", "--field", deb, "Depends", "Recommends").stdout)
    assert {"libc6", "libsqlite3-0", *loaded_on_demand} <= set(named)

"""The rules of docs/architecture.md, read from the objects' symbols."""

import functools
import graphlib
import re
import subprocess

import harness
import pytest

ORDER = ["framework/base", "framework/job", "framework/engine", "framework/devices", "files", "api"]
BUILT = (harness.PREFIX / "framework/base/.libs").is_dir()
needs_objects = pytest.mark.skipif(not BUILT, reason="needs the build folder's objects")


def symbols(path, *options):
    lines = subprocess.check_output(["nm", "--extern-only", *options, path], text=True).splitlines()
    return {line.split()[-1].split("@")[0] for line in lines}


def imports_beside_libc(program):
    """What a program takes from other libraries than C's."""
    lines = subprocess.check_output(["nm", "--dynamic", "--undefined-only", program], text=True).splitlines()
    return [line.split()[-1] for line in lines if line.split()[0] == "U" and "@GLIBC" not in line]


@functools.cache
def library_uses():
    """For each source of the library, the sources whose symbols it uses."""
    objects = {
        f"{folder}/{source.name}": harness.PREFIX / folder / ".libs" / f"{source.stem}.o"
        for folder in ORDER
        for source in (harness.SOURCE / folder).glob("*.c")
    }
    homes = {symbol: name for name, path in objects.items() for symbol in symbols(path, "--defined-only")}
    return {name: {homes[s] for s in symbols(path, "--undefined-only") if s in homes} for name, path in objects.items()}


def against_the_order(uses):
    def rank(name):
        return ORDER.index(name.rpartition("/")[0])

    return [(name, other) for name, others in uses.items() for other in others if rank(other) > rank(name)]


@needs_objects
def test_a_folder_uses_only_those_before_it_and_no_files_form_a_circle():
    uses = library_uses()
    assert "framework/engine/loop.c" in uses["api/process.c"]
    assert against_the_order(uses) == []
    graphlib.TopologicalSorter(uses).prepare()
    assert against_the_order(uses | {"framework/job/config.c": {"files/file.c"}})


@needs_objects
def test_the_engine_reaches_a_device_only_by_its_table():
    users = {name for name, others in library_uses().items() if any("/devices/" in other for other in others)}
    assert {name.split("/")[-2] for name in users} == {"devices", "api"}


@pytest.mark.no_sanitizers
def test_the_command_links_the_library_alone():
    dynamic = subprocess.check_output(["readelf", "--dynamic", harness.PROGRAM], text=True)
    needed = set(re.findall(r"NEEDED.*\[(\w+)\.so", dynamic)) - {"libm"}
    if any(harness.PREFIX.glob("lib/calopipe/root_input.so*")):  # these only have to be loaded first; see make/root.m4
        needed -= {"libssl", "libcrypto", "libdeflate", "libzstd"}
    assert needed == {"libcalopipe", "libc"}
    assert all(name.startswith("cp_") for name in imports_beside_libc(harness.PROGRAM))


@pytest.mark.parametrize("folder", ["cli", "plugins", "kernels", "configs", "examples"])
def test_clients_include_only_installed_headers(folder):
    for path in (harness.SOURCE / folder).rglob("*.[ch]*"):
        assert not re.search(r'#include "(base|job|engine|devices|files|api)/', path.read_text(errors="replace")), path


def test_the_framework_names_no_format_and_no_plugin():
    plugins = [folder.name for folder in (harness.SOURCE / "plugins").iterdir() if "_" in folder.name]
    plain = [f'"{folder.name}"' for folder in (harness.SOURCE / "plugins").iterdir()]
    names = re.compile("|".join([r"hdf5|HDF5|\bH5|\.h5\b|\bROOT\b|\.root\b|EDM4hep", *plugins, *plain]))
    sources = [path for path in (harness.SOURCE / "framework").rglob("*") if path.suffix in (".c", ".h", ".cu")]
    assert len(sources) > 50
    assert [(path.name, names.findall(path.read_text())) for path in sources if names.search(path.read_text())] == []

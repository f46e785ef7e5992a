import os
import resource

import pytest

from rlrepro.system import machine


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def make(membership, files):
        for name, content in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content + "\n")

    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)), raising=False)
    return make


VERSION_1 = "3:cpu,cpuacct:/docker/abc\n2:memory:/docker/abc"


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "100000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "20000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        (VERSION_1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_cores_are_the_fewest_of_affinity_and_quota(cgroups, membership, files, cores):
    cgroups(membership, files)
    assert machine.available_cores() == cores


def test_memory_is_the_least_of_the_groups_and_ulimit(cgroups, monkeypatch):
    cgroups("0::/job/step", {"job/memory.max": "5000", "job/step/memory.max": "max"})
    assert machine.available_memory() == 5000
    cgroups(VERSION_1, {"memory/docker/abc/memory.limit_in_bytes": "4000"})
    assert machine.available_memory() == 4000
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (3000, 9000))
    assert machine.available_memory() == 3000

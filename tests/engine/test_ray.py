import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from olive_image_eval import compare
from olive_image_eval.api.output import read_report
from tests.scripted import PREPROCESS, QUICK, make_world, rows, save_model

LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


@pytest.fixture
def isolated():
    """Ray probes the network when it starts, so it is given none."""
    if not shutil.which("unshare") or subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True).returncode:
        (pytest.fail if os.environ.get("REQUIRE_NAMESPACES") else pytest.skip)("needs unshare and ip")
    environment = {**os.environ, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    return lambda *words: subprocess.run([*LOOPBACK_ONLY, sys.executable, *words], env=environment, timeout=400)


@pytest.fixture
def world(tmp_path):
    world = make_world(tmp_path, both_right=250, lost=20, gained=5, both_wrong=25)
    save_model(world.candidate, 1, external=True)
    compare(world.reference, world.candidate, data=world.data, out=world.out, no_cache=True, **QUICK)
    return world


def test_a_cluster_that_loses_a_node_gives_the_local_records(world, isolated):
    script = Path(__file__).with_name("ray_cluster.py")
    assert isolated(script, world.reference, world.candidate, world.data, world.root).returncode == 0
    assert rows(world.root / "cluster") == rows(world.out)
    by_lost_node, by_survivor = json.loads((world.root / "work.json").read_text())
    assert 20 <= by_lost_node < by_survivor
    assert read_report(world.root / "cluster").candidates[0].speedup


@pytest.mark.slow
def test_ray_local_from_the_command_line(world, isolated):
    flags = ["--data", world.data, "--preprocess", PREPROCESS, "--no-latency", "--out", world.root / "ray"]
    result = isolated("-m", "olive_image_eval", "compare", world.reference, world.candidate, *flags, "--ray", "local")
    assert result.returncode == 3
    assert rows(world.root / "ray") == rows(world.out)

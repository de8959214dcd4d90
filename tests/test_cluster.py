"""Work spread by Ray and by Hydra's launchers gives what a local run gives."""

import json
import os
import signal
from pathlib import Path

import pytest
import ray

from drivegen.datamodules.errors import InputError
from drivegen.datamodules.sources.town.source import Town
from drivegen.datamodules.spreading import spread
from tests.support import files_in

TINY_TOWN = "source=town", "source.scenes=4", "source.scenes_per_log=1", "view=null", "lidar=null"


@pytest.fixture(scope="module")
def cluster():
    """The address of two workers on this machine."""
    with pytest.MonkeyPatch.context() as patch:
        # Even with usage statistics off, this server would ask cloud metadata addresses where it runs.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
        context = ray.init(
            "local", num_cpus=2, include_dashboard=False, object_store_memory=2 * 10**8, _node_ip_address="127.0.0.1"
        )
        yield context.address_info["address"]
        ray.shutdown()


class DeadlyTown(Town):
    """Kills the first worker that is about to film a log."""

    def filmed(self, recording, road):
        try:
            Path("killed").touch(exist_ok=False)
        except FileExistsError:
            return super().filmed(recording, road)
        os.kill(os.getpid(), signal.SIGKILL)


def test_prepare_gives_the_same_bytes_though_a_worker_is_killed(drivegen, cluster):
    deadly = "source._target_=tests.test_cluster.DeadlyTown"
    drivegen("prepare", *TINY_TOWN, deadly, f"ray={cluster}", "out=spread")
    assert Path("killed").exists()
    drivegen("prepare", *TINY_TOWN, deadly, "workers=1", "out=local")
    assert files_in(Path("spread")) == files_in(Path("local"))


@pytest.mark.parametrize("command", [("generate", "steps=1"), ("label", "size=3")], ids=lambda command: command[0])
def test_others_give_the_same_bytes(drivegen, cluster, command, monkeypatch):
    monkeypatch.setattr("drivegen.evaluators.labels.PLANS_AT_ONCE_ON_CPU", 1)
    drivegen("prepare", *TINY_TOWN, "workers=1", "out=data")
    drivegen(*command, "data=data", f"ray={cluster}", "out=spread")
    drivegen(*command, "data=data", "out=local")
    assert files_in(Path("spread")) == files_in(Path("local"))


def test_a_workers_refusal_stays_one_line(cluster):
    def refuse(piece):
        raise InputError(f"{piece} is bad")

    with pytest.raises(InputError, match=r"^a is bad$"):
        list(spread(refuse, "abc", cluster))
    with pytest.raises(InputError, match="has no GPU"):
        list(spread(refuse, "abc", cluster, device="cuda"))


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_launcher_gives_the_sweep_that_runs_in_turn(drivegen, town, launcher):
    sweep = "evaluate", "-m", f"data={town}", "model=human,constant_velocity"
    drivegen(*sweep, f"hydra/launcher={launcher}", "out=launched")
    drivegen(*sweep, "out=plain")
    launched, plain = (
        [json.loads(Path(out, job, "summary.json").read_text())["score"] for job in "01"]
        for out in ("launched", "plain")
    )
    assert launched == plain
    assert plain[0] > plain[1]

import functools
import threading
from collections import Counter
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch

from drivegen.datamodules.clips.loading import scene_loader
from drivegen.datamodules.datamodule import DriveDataModule
from drivegen.datamodules.dataset import Dataset
from drivegen.datamodules.errors import InputError
from drivegen.datamodules.sources.town.source import Town
from tests.support import prepare_from


def tokens_of(loader):
    return [batch.tokens for batch in loader]


def as_rank(monkeypatch, rank, ranks):
    monkeypatch.setattr("torch.distributed.is_initialized", lambda: True)
    monkeypatch.setattr("torch.distributed.get_rank", lambda: rank)
    monkeypatch.setattr("torch.distributed.get_world_size", lambda: ranks)


@pytest.mark.parametrize(("ranks", "workers", "batch_size"), [(2, 0, 5), (2, 2, 5), (3, 0, 7), (2, 0, 11)])
def test_ranks_evaluate_each_scene_once_and_train_equal_steps(town, monkeypatch, ranks, workers, batch_size):
    evaluated, trained = [], []
    for rank in range(ranks):
        as_rank(monkeypatch, rank, ranks)
        evaluated += [token for batch in scene_loader(town, ["lidar"], batch_size, workers) for token in batch.tokens]
        trained.append(tokens_of(DriveDataModule(town, val_share=0, batch_size=batch_size).train_dataloader()))
    assert evaluated == Dataset(town).tokens
    assert [len(steps) for steps in trained] == [36 // ranks // batch_size] * ranks
    assert max(Counter(token for steps in trained for batch in steps for token in batch).values()) == 1


def test_no_drive_both_trains_and_validates(town):
    data = DriveDataModule(town, batch_size=1, val_share=0.3)
    trained, validated = (
        {batch.tokens[0].rpartition("-")[0] for batch in loader}
        for loader in (data.train_dataloader(), *data.val_dataloader())
    )
    assert (len(trained), len(validated), len(trained | validated)) == (2, 1, 3)


def test_an_epoch_resumes_where_it_stopped(town):
    def epoch(number, state):
        data = DriveDataModule(town, val_share=0, batch_size=4)
        data.load_state_dict(state)
        (loader := data.train_dataloader()).sampler.set_epoch(number)
        return tokens_of(loader)

    assert epoch(2, {"epoch": 2, "batches_done": 3}) == epoch(2, {})[3:]
    assert epoch(3, {"epoch": 2, "batches_done": 3}) == epoch(3, {}) != epoch(2, {})


def test_a_mix_draws_by_weight(town, tmp_path):
    other = prepare_from(Town(4, seed=8), tmp_path / "other")
    loader = DriveDataModule({str(town): 1, str(other): 3}, val_share=0, batch_size=4).train_dataloader()
    assert Counter(token[:5] for batch in loader for token in batch.tokens) == {"town7": 10, "town8": 30}
    with pytest.raises(InputError, match="clips=false"):
        DriveDataModule({str(town): 1, str(other): 3}, ["clip"])


def test_mixing_in_other_data_keeps_what_a_dataset_validates_on(town, tmp_path):
    other = prepare_from(Town(12, seed=9, scenes_per_log=1), tmp_path / "other")
    alone, mixed = (DriveDataModule(data).val_sets for data in (town, {str(town): 1, str(other): 1}))
    assert (mixed[0][1], len(mixed[1][1])) == (alone[0][1], 1)
    with pytest.raises(InputError, match="draws no scene"):
        DriveDataModule({str(town): 1, str(other): 0.001})


def test_shards_stream_from_a_server_that_drops_a_connection(town, tmp_path, monkeypatch, drivegen):
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def copyfile(self, source, outputfile):
            asked.append(self.path)
            is_dropped = self.path.endswith(".tar") and asked.count(self.path) == 1
            outputfile.write(source.read(1000 if is_dropped else -1))

        def log_message(self, *_):
            pass

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=town)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, tokens = f"http://127.0.0.1:{server.server_port}", Dataset(town).tokens[:20]
        (streamed,), (local,) = (scene_loader(data, ["clip"], 20, tokens=tokens) for data in (url, town))
        assert "36 scenes" in drivegen("evaluate", f"data={url}", "model=human", "out=result")
        with pytest.raises(InputError, match="no such file"):
            Dataset(f"{url}/nowhere")
        # As if the server's copy had been damaged, and were mended now.
        (shard := min(Dataset(url).folder.glob("shards/*.tar"))).write_bytes(b"cut")
        with pytest.raises(InputError, match="damaged or cut"):
            list(scene_loader(url, ["clip"], 20, tokens=tokens))
        assert not shard.exists()
        (index := Dataset(url).folder / "tokens.npy").write_bytes(index.read_bytes()[:-1] + b"?")
        with pytest.raises(InputError, match="damaged"):
            Dataset(url)
        assert Dataset(url).tokens[:20] == tokens
        server.shutdown()
    assert torch.equal(streamed.clip.video, local.clip.video)
    assert sum(path.endswith(".tar") for path in asked) == 4


def test_preloading_changes_no_batch_and_refuses_what_will_not_fit(town, monkeypatch):
    plain, preloaded = (
        DriveDataModule(town, ["clip", "layout"], val_share=0, batch_size=8, preload=preload).train_dataloader()
        for preload in (False, True)
    )
    for loader in plain, preloaded:
        loader.sampler.set_epoch(3)
    for first, second in zip(plain, preloaded, strict=True):
        assert first.tokens == second.tokens
        torch.testing.assert_close(*((*each.clip, *each.layout, *each.ego) for each in (first, second)), rtol=0, atol=0)
    monkeypatch.setattr("drivegen.datamodules.clips.preloading._free_bytes", lambda device: 1e7)
    with pytest.raises(InputError, match="preload=false"):
        DriveDataModule(town, ["clip"], batch_size=8, preload=True).train_dataloader()

import pickletools
import sys

import numpy as np
import pytest

from drivegen.datamodules.errors import InputError
from drivegen.datamodules.pickles import load_pickle
from drivegen.evaluators.plans import SAMPLING, TRAJECTORY, Plans, load_plans
from drivegen.evaluators.submission import save_submission

TEAM = dict.fromkeys(["team_name", "authors", "institution", "country"], "example") | {"email": "team@example.org"}
TOKENS = ["7186e23637965344", "007"]


class Fields:
    def __eq__(self, other):
        return repr(vars(self)) == repr(vars(other))

    def __repr__(self):
        return repr(vars(self))


def test_a_submission_holds_what_the_devkits_classes_wrote(shared, tmp_path):
    official, ours = shared / "navsim" / "submission.pkl", tmp_path / "submission.pkl"
    save_submission(ours, load_plans(official), TEAM)
    stand_ins = {TRAJECTORY: Fields, SAMPLING: Fields}
    assert load_pickle(ours, stand_ins) == load_pickle(official, stand_ins)


@pytest.mark.parametrize(("given", "kept"), [(8, 8), (10, 8), (40, 40), (50, 40)])
def test_each_seed_comes_back_as_its_first_four_seconds(tmp_path, given, kept):
    seeds = np.random.default_rng(0).uniform(-1, 1, (3, 2, given, 3))
    save_submission(tmp_path / "submission.pkl", [Plans(TOKENS, poses) for poses in seeds], TEAM)
    runs = load_plans(tmp_path / "submission.pkl")
    assert [run.tokens for run in runs] == [TOKENS] * 3
    np.testing.assert_allclose([run.poses for run in runs], seeds[:, :, :kept].astype(np.float32), atol=1e-12)


def test_a_submission_names_only_what_the_devkits_numpy_has(tmp_path):
    save_submission(tmp_path / "submission.pkl", [Plans(list(np.array(TOKENS)), np.zeros((2, 8, 3)))], TEAM)
    words = [word for _, word, _ in pickletools.genops((tmp_path / "submission.pkl").read_bytes())]
    assert {word for word in words if isinstance(word, str) and word.startswith(("numpy", "drivegen"))} == {"numpy"}
    assert not {"navsim", "nuplan"} & set(sys.modules)


def test_an_incomplete_team_is_refused(tmp_path):
    with pytest.raises(InputError, match="lacks email"):
        save_submission(tmp_path / "submission.pkl", [Plans(TOKENS, np.zeros((2, 8, 3)))], TEAM | {"email": None})
    assert not list(tmp_path.iterdir())

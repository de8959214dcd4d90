import json

import numpy as np
import pytest
import torch
from scipy.stats import chisquare
from tokenizers import Tokenizer, decoders, models
from transformers import AutoConfig, AutoModelForImageTextToText, PreTrainedTokenizerFast

from drivegen.datamodules.errors import InputError
from drivegen.datamodules.scene.planner import Observation
from drivegen.models.planners.emma import planner as planner_module
from drivegen.models.planners.emma.grammar import FORBIDDEN, waypoint_slots
from drivegen.models.planners.emma.planner import EMMA
from drivegen.models.planners.emma.text import BEARING, DISTANCE, write_waypoints
from drivegen.scripts.benchmarks.emma import with_generate

SMALL = {"channels": 4, "width": 64, "layers": 2}
FAMILIES = [
    ("idefics3", "llama", "idefics3_vision"),
    ("smolvlm", "qwen3", "smolvlm_vision"),
    ("llava", "qwen2", "clip_vision_model"),
    ("llava", "llama", "siglip_vision_model"),
]


def seen(batch, rows=slice(None)):
    ego, clip = (type(part)(*(each[rows] for each in part)) for part in (batch.ego, batch.clip))
    return Observation(np.array(batch.tokens)[rows].tolist(), ego, clip=clip)


def letter_tokenizer(*merges):
    pieces = [*map(chr, range(32, 127)), *map("".join, merges)]
    tokenizer = Tokenizer(models.BPE({piece: number for number, piece in enumerate(pieces)}, list(merges)))
    tokenizer.decoder = decoders.Fuse()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer)


def save_base(folder, family="idefics3", decoder="llama", encoder="idefics3_vision"):
    """A model with random weights that reads a letter at a time, laid out as on the hub."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    text = {"vocab_size": 100, "num_key_value_heads": 2, "head_dim": 8, "initializer_range": 0.3}
    config = AutoConfig.for_model(
        family,
        text_config={"model_type": decoder, **sizes, **text, "pad_token_id": 98, "eos_token_id": 97},
        vision_config={"model_type": encoder, **sizes, "image_size": 32, "patch_size": 8},
        image_token_id=99,
        pad_token_id=98,
    )
    AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    letter_tokenizer().save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3}))
    return str(folder)


def pretrained(base, **settings):
    planner = EMMA(base, **settings)
    planner.fetch_pretrained()
    return planner.eval()


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_base(tmp_path_factory.mktemp("base"))


@pytest.mark.parametrize("family", [*FAMILIES, None], ids=str)
def test_greedy_answers_are_those_of_generate(family, batch, tmp_path):
    torch.manual_seed(0)
    planner = pretrained(save_base(tmp_path, *family)) if family else EMMA(SMALL).eval()
    expected = with_generate(planner, seen(batch), planner.features(batch).shape[1], do_sample=False)
    assert len(expected.unique(dim=0)) > 1
    planner.freeze_for_planning(torch.device("cpu"), "32-true")
    assert planner.greedy_answers(seen(batch)).tolist() == expected.tolist()


@pytest.mark.parametrize("temperature", [1.0, 0.6])
def test_samples_follow_the_constrained_distribution_of_a_plain_pass(base, batch, temperature):
    """Put through the distribution that it should have come from, each token of each sample is uniform."""
    torch.manual_seed(0)
    planner, scene = pretrained(base), seen(batch, [1])
    plans = planner.sample(seen(batch, [0, 1]), 40, temperature, seed=0)[1]
    # A step of no length forgets its bearing.
    plans = plans[(plans[..., :2].diff(dim=1, prepend=torch.zeros(40, 1, 2)).norm(dim=-1) > 0.05).all(dim=1)]
    answers = torch.tensor(planner.tokenizer(write_waypoints(plans[..., :2].numpy())).input_ids)
    prompt = torch.tensor(planner.prompt_ids(scene.ego, planner.features(scene).shape[1])).expand(len(answers), -1)
    pixels = planner.pixels(scene).repeat_interleave(len(answers), dim=0)
    with torch.no_grad():
        logits = planner.network(input_ids=torch.cat([prompt, answers], dim=1), pixel_values=pixels).logits
    states, ranks, rows = torch.zeros(len(answers), dtype=int), [], torch.arange(len(answers))
    for place, slot in enumerate(planner.slots):
        scores = logits[:, prompt.shape[1] - 1 + place, slot.tokens] / temperature
        chances = scores.where(slot.next_state[states] != FORBIDDEN, -torch.inf).softmax(-1)
        choices = torch.searchsorted(slot.tokens, answers[:, place].contiguous())
        own = chances[rows, choices]
        if len(slot.tokens) > 1:
            ranks.append((chances * (chances > own[:, None])).sum(-1) + own * torch.rand(len(own)))
        states = slot.next_state[states, choices]
    assert chisquare(torch.cat(ranks).histc(10, 0, 1).double()).pvalue > 0.001


def test_a_scenes_samples_depend_on_seed_and_token_but_not_on_the_batch(base, batch, monkeypatch):
    planner = pretrained(base)
    together = planner.sample(seen(batch), 4, 1.0, seed=5)
    assert len(together.flatten(0, 1).unique(dim=0)) == 12
    assert torch.equal(planner.sample(seen(batch, [1]), 2, 1.0, seed=5), together[[1], :2])
    assert not torch.equal(planner.sample(seen(batch, [1]), 4, 1.0, seed=6), together[[1]])
    assert not torch.equal(planner.sample(seen(batch._replace(tokens=["a"] * 3), [1]), 4, 1.0, seed=5), together[[1]])
    monkeypatch.setattr(planner_module, "ANSWERS_AT_ONCE", 3)
    assert torch.equal(planner.sample(seen(batch, [2, 0]), 4, 1.0, seed=5), together[[2, 0]])


def test_the_grammar_admits_every_word_and_no_other():
    tokenizer = letter_tokenizer((" ", "+"), (" ", "-"))
    slots = waypoint_slots(tokenizer)
    for quantity, own in (DISTANCE, slots[:5]), (BEARING, slots[5:]):
        written = [([], 0)]
        for slot in own:
            written = [
                ([*tokens, token], following)
                for tokens, state in written
                for token, following in zip(slot.tokens.tolist(), slot.next_state[state].tolist(), strict=True)
                if following != FORBIDDEN
            ]
        assert sorted(tokenizer.decode(tokens) for tokens, _ in written) == sorted(quantity.words())
    with pytest.raises(InputError, match="equally many tokens"):
        waypoint_slots(letter_tokenizer(("1", "0")))


def test_the_loss_is_transformers_own_on_the_logged_waypoints_alone(base, batch):
    planner, total = pretrained(base), 0
    prompts = planner.prompt_ids(batch.ego, planner.features(batch).shape[1])
    for row, count in enumerate([10, 10, 4]):
        [answer] = planner.tokenizer(write_waypoints(batch.future.poses[[row], :count, :2].numpy())).input_ids
        ids, labels = torch.tensor([prompts[row] + answer]), torch.tensor([[-100] * len(prompts[row]) + answer])
        total += count * planner.network(ids, pixel_values=planner.pixels(batch)[[row]], labels=labels).loss.item()
    assert planner.losses(batch)["answer"].item() == pytest.approx(total / 24, rel=1e-5)
    cached = batch._replace(clip=None, cached=planner.cache().compute(batch).half())
    assert planner.losses(cached)["answer"].item() == pytest.approx(total / 24, rel=1e-3)
    batch = batch._replace(future=batch.future._replace(valid=torch.zeros(3, 10, dtype=bool)))
    assert planner.losses(batch)["answer"] == 0


@pytest.mark.parametrize(("is_small", "tuning"), [(False, "full"), (False, "lora"), (True, "full")])
def test_only_the_decoder_learns(base, batch, is_small, tuning):
    planner = (EMMA(SMALL) if is_small else pretrained(base, tuning=tuning)).train()
    if tuning == "lora":
        assert planner.losses(batch)["answer"].item() == pytest.approx(pretrained(base).losses(batch)["answer"].item())
    before, key = {name: each.clone() for name, each in planner.state_dict().items()}, planner.cache().key
    optimizer, losses = torch.optim.Adam(planner.parameters(), 1e-3), []
    for _ in range(3):
        losses.append(planner.losses(batch)["answer"])
        losses[-1].backward()
        optimizer.step()
    assert losses[2] < losses[0]
    changed = {name for name, each in planner.state_dict().items() if not torch.equal(each, before[name])}
    parts = ["lora_"] if tuning == "lora" else ["text_model", "language_model", "lm_head"]
    assert changed == {name for name in before if any(part in name for part in parts)}
    assert planner.cache().key == key
    expected = planner.eval().losses(batch)["answer"].item()
    planner.freeze_for_planning(torch.device("cpu"), "32-true")
    assert planner.losses(batch)["answer"].item() == pytest.approx(expected, rel=1e-4)


def edited(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return str(folder)


def test_a_base_cannot_name_code_to_run(tmp_path):
    save_base(tmp_path)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = dict.fromkeys(["AutoConfig", "AutoModel", "AutoModelForImageTextToText"], "own.Model")
    kernel = {"attn_implementation": "no such kernel", "_attn_implementation": "no such kernel"}
    parts = {
        name: each | kernel
        for name, each in json.loads((tmp_path / "config.json").read_text()).items()
        if name.endswith("_config")
    }
    planner = pretrained(edited(tmp_path, auto_map=classes, **kernel, **parts))
    assert planner.network.config.vision_config._attn_implementation == "sdpa"
    with pytest.raises(InputError, match="built on own"):
        EMMA(edited(tmp_path, model_type="own"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vision_config": {"model_type": "timm_wrapper"}}, "built on timm_wrapper"),
        ({"text_config": {"model_type": "gemma2"}}, "built on gemma2"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantized"),
        ({"scale_factor": "many"}, "could not be loaded"),
    ],
)
def test_bases_that_would_decode_wrongly_are_refused(tmp_path, settings, message):
    save_base(tmp_path)
    with pytest.raises(InputError, match=message):
        EMMA(edited(tmp_path, **settings))

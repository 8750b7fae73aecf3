import abc
import json

import numpy as np
import pytest
import torch
from lightning_utilities import apply_to_collection
from torch.utils.data import DataLoader

from solomix import Mixer, MixtureDataset, MixtureLoader


@pytest.fixture
def mixer(awkward_corpus):
    return Mixer(awkward_corpus, seconds=0.5, length=24, num_sources=(1, 3), absent_share=0.3)


def assert_batches_are_the_mixers(batches, mixer, epoch):
    for batch in batches:
        for row, index in enumerate(batch["index"].tolist()):
            made = mixer.render(mixer.recipe(index, epoch))
            used = batch["num_stems"][row]
            assert np.array_equal(batch["mixture"][row], made.mixture)
            assert (
                np.array_equal(batch["stems"][row, :used], made.stems)
                and not batch["stems"][row, used:].any()
            )
            assert np.array_equal(batch["target"][row], made.target) and batch["query"][row] == made.query


def indexes(batches):
    return [index for batch in batches for index in batch["index"].tolist()]


@pytest.mark.parametrize("workers", [0, 1, 3])
def test_each_pass_is_the_next_epoch_and_kept_batches_stay_whole(mixer, workers):
    loader = MixtureLoader(mixer, batch_size=2, workers=workers)
    for epoch, batches in enumerate([list(loader) for _ in range(3)]):
        assert indexes(batches) == list(range(24))
        assert_batches_are_the_mixers(batches, mixer, epoch)


def test_memory_is_reused_but_never_while_any_view_of_it_lives(mixer):
    kept, addresses = [], set()
    for number, batch in enumerate(MixtureLoader(mixer, batch_size=1, workers=0)):
        addresses.add(batch["mixture"].data_ptr())
        if number % 8 == 0:
            kept.append((number, batch["stems"][0, 0].detach().numpy()[100:]))
    assert len(addresses) < 10
    for index, view in kept:
        assert np.array_equal(view, mixer[index].stems[0, 100:])


def test_ranks_share_an_epoch_equally_without_repeats(mixer):
    ranks = [list(MixtureLoader(mixer, batch_size=5, rank=rank, world_size=2)) for rank in range(2)]
    assert [len(batches) for batches in ranks] == [3, 3]
    assert sorted(indexes(ranks[0] + ranks[1])) == list(range(30))
    assert_batches_are_the_mixers(ranks[0] + ranks[1], mixer, 0)


def test_a_loader_resumes_where_it_stopped(mixer):
    loader = MixtureLoader(mixer, batch_size=4)
    list(loader)
    next(batch for batch in loader if batch["index"][0] == 4)
    resumed = MixtureLoader(mixer, batch_size=4)
    resumed.load_state_dict(loader.state_dict())
    resumed.set_epoch(1)
    rest = list(resumed)
    assert indexes(rest) == list(range(8, 24))
    assert_batches_are_the_mixers(rest, mixer, 1)
    assert_batches_are_the_mixers([next(iter(loader))], mixer, 2)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_the_stock_loader_gives_the_same_mixtures_in_every_epoch(mixer, start):
    if start not in torch.multiprocessing.get_all_start_methods():
        pytest.skip(f"this system has no {start}")
    dataset = MixtureDataset(mixer)
    loader = DataLoader(dataset, 4, num_workers=2, persistent_workers=True, multiprocessing_context=start)
    for epoch in range(2):
        dataset.set_epoch(epoch)
        batches = list(loader)
        assert indexes(batches) == list(range(24))
        assert_batches_are_the_mixers(batches, mixer, epoch)


def test_a_position_holds_for_another_batch_size_and_number_of_ranks(mixer):
    loader = MixtureLoader(mixer, batch_size=2)
    next(batch for batch in loader if batch["index"][0] == 14)
    rest = []
    for rank in range(2):
        resumed = MixtureLoader(mixer, batch_size=4, rank=rank, world_size=2)
        resumed.load_state_dict(loader.state_dict())
        rest += indexes(resumed)
        assert len(list(resumed)) == 3
    assert rest == list(range(16, 24))


def test_the_mixers_own_set_epoch_reaches_whatever_wraps_it(mixer):
    dataset, loader = MixtureDataset(mixer), MixtureLoader(mixer, batch_size=4)
    mixer.set_epoch(5)
    assert np.array_equal(dataset[3]["mixture"], mixer.render(mixer.recipe(3, epoch=5)).mixture)
    assert_batches_are_the_mixers(list(loader), mixer, 5)


def test_a_frozen_loader_or_dataset_gives_the_same_audio_in_every_epoch(mixer):
    loader, dataset = MixtureLoader(mixer, batch_size=8, frozen=True), MixtureDataset(mixer, frozen=True)
    next(iter(loader))  # as Lightning's sanity check does
    for epoch in (0, 1, 7):
        for each in (loader, mixer, dataset):
            each.set_epoch(epoch)
        batches = list(loader)
        assert indexes(batches) == list(range(24))
        assert_batches_are_the_mixers(batches, mixer, 0)
        assert np.array_equal(dataset[3]["mixture"], batches[0]["mixture"][3])


def test_batches_carry_channels_targets_and_labels_for_mixtures_of_any_length(awkward_corpus):
    scene = {"ends_with": "longest", "events": [{"count": [1, 2], "onset_s": 0, "duration_s": [0.2, 1]}]}
    mixer = Mixer(awkward_corpus, 2, scene=scene, channels="stereo", physical=True, targets="dry", length=8)
    stock = DataLoader(MixtureDataset(mixer, frame_s=0.1), 4)
    for batch in [*MixtureLoader(mixer, 4, frame_s=0.1), *stock]:
        for row, made in enumerate(map(mixer.__getitem__, batch["index"])):
            used, length = len(made.stems), batch["num_samples"][row]
            for name in ("stems", "dry"):
                padded = np.zeros(batch[name].shape[1:], np.float32)
                padded[:used, :, :length] = getattr(made, name)
                assert np.array_equal(batch[name][row], padded)
            assert [mixer.classes[at] for at in batch["class_ids"][row] if at >= 0] == made.labels
            assert np.allclose(batch["position"][row, :used], made.positions)
            frames = made.frame_targets(mixer.classes, 0.1)
            assert np.array_equal(batch["frames"][row, : len(frames)], frames) and frames.any()
            events = batch["events"][row]
            assert made.events == (
                [tuple(each.values()) for each in json.loads(events)] if isinstance(events, str) else events
            )


def test_lightning_can_move_a_batch_whose_recipes_have_effects(awkward_corpus):
    class Movable(abc.ABC):  # noqa: B024
        """As lightning.fabric.utilities.apply_func finds what to move."""

        __subclasshook__ = classmethod(lambda _, kind: callable(getattr(kind, "to", None)))

    batch = next(iter(MixtureLoader(Mixer(awkward_corpus, 0.2, physical=True), 2, workers=0)))
    moved = apply_to_collection(batch, Movable, lambda value: value.to("cpu"))
    assert moved["recipe"] == batch["recipe"] and moved["events"][0] == batch["events"][0]

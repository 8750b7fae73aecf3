import inspect

import pytest
import torch

from solomix.models.separator.files import NETWORKS
from solomix.models.separator.stft import Stft
from solomix.separation.config import Network

SIZES = {
    "melmask": {"width": 4, "hidden": 4, "query_width": 4},
    "resunet": {"widths": [2, 2, 2], "query_width": 4},
    "tdcn": {"width": 4, "hidden": 4, "repeats": 1, "dilations": 2},
}
LENGTHS = [1, 2, 255, 256, 400, 512, 513]


@pytest.mark.parametrize("num_samples", LENGTHS)
def test_audio_shorter_than_half_a_window_comes_back_from_its_spectra(num_samples):
    audio = torch.randn(2, num_samples, generator=torch.Generator().manual_seed(0))
    stft = Stft(1024, 160)
    torch.testing.assert_close(stft.inverse(stft(audio), num_samples), audio)


@pytest.mark.parametrize("is_training", [False, True])
@pytest.mark.parametrize(("model", "size"), NETWORKS)
def test_every_network_takes_any_length(model, size, is_training):
    torch.manual_seed(0)
    network = NETWORKS[model, size](**SIZES[model]).train(is_training)
    for num_samples in LENGTHS:
        outputs = network(torch.randn(1, num_samples), *[torch.randn(1, 4)] * (model != "tdcn"))
        assert outputs.shape[-1] == num_samples and outputs.isfinite().all()


def test_one_short_mixture_trains_a_network_with_one_band_at_its_centre():
    network = NETWORKS["resunet", "small"](query_width=4, widths=[2, 2], bands=4)
    assert network(torch.ones(1, 400), torch.ones(1, 4)).shape == (1, 400)


def test_every_size_that_a_network_takes_has_limits():
    names = {name for network in NETWORKS.values() for name in inspect.signature(network).parameters}
    assert names - {"rate_hz", "query_width"} == set(Network.model_fields)

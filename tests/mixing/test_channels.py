import h5py
import numpy as np
import pytest
from sounds import RATE, save, silence

from solomix import Mixer, SolomixError


def noise(seconds, seed=0):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, round(seconds * RATE))


@pytest.fixture(scope="module")
def clicks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clicks")
    for label in ("dog", "rain"):
        save(folder / label / "0.wav", np.append(0.9, silence(0.01)))
    return folder


def one_click(corpus, **options):
    group = {"onset_s": 0.1, "azimuth_deg": 90, "elevation_deg": 0, "distance_m": 2}
    return Mixer(corpus, 1, scene={"events": [group]}, **options)


def write_sofa(path, right_delay):
    """A head that is silent but for sounds from the left, which reach the right ear late and halved."""
    filters = np.zeros((2, 2, 8))
    filters[1, :, 2] = 1, 0.5
    with h5py.File(path, "w") as sofa:
        sofa["Data.IR"], sofa["Data.SamplingRate"], sofa["Data.Delay"] = filters, [RATE], [[0, right_delay]]
        sofa["SourcePosition"] = [[270, 0, 1], [90, 0, 1]]
        sofa["SourcePosition"].attrs["Type"] = "spherical"
    return path


def test_a_sofa_file_gives_its_responses_and_may_not_be_replaced(clicks, tmp_path):
    made = one_click(clicks, channels=write_sofa(tmp_path / "head.SOFA", 9))[0]
    left, right = made.mixture
    assert right.argmax() - left.argmax() == 9 and right.max() / left.max() == pytest.approx(0.5)
    assert np.array_equal(Mixer(clicks).render(made.recipe.to_json()).mixture, made.mixture)
    left, right = one_click(clicks, channels=write_sofa(tmp_path / "head.SOFA", 4))[0].mixture
    assert right.argmax() - left.argmax() == 4
    with pytest.raises(SolomixError, match=r"head\.SOFA has changed"):
        Mixer(clicks).render(made.recipe)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("array.csv", "x,y,z\n0,0.343,0\n0,-0.343,0\n"),
        ("array.csv", "\ufeffMy array\n\nName;X_m;Y_m;Z_m\r\nleft;0;0,343;0\r\n\r\nright;0;-0,343;0\r\n"),
        ("array.txt", "# metres\n0 0.343 0\n0\t-3.43e-1\t0"),
        ("array.json", "[[0, 0.343, 0], [0, -0.343, 0]]"),
        ("array.toml", "channels = [[0, 0.343, 0], [0, -0.343, 0]]"),
    ],
)
def test_an_array_is_read_as_people_write_it(clicks, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    left, right = one_click(clicks, channels=tmp_path / name)[0].mixture
    assert (left.argmax(), right.argmax()) == (1_600 - 16, 1_600 + 16)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "1,2\n3,4"),
        ("a.csv", "x,y\n1,2"),
        ("a.csv", ""),
        ("a.json", "{"),
        ("a.json", "5"),
        ("a.sofa", "no"),
    ],
)
def test_a_wrong_layout_file_is_named(clicks, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(SolomixError, match=name):
        Mixer(clicks, channels=tmp_path / name)


def room_of(channels, seed=0):
    """Channel c has its direct sound 3 c samples late."""
    response = np.stack(
        [noise(0.2, seed + at) * np.geomspace(0.05, 1e-4, 3_200) for at in range(channels)], 1
    )
    response[:100] = 0
    response[3 * np.arange(channels), np.arange(channels)] = 0.9
    return response


def test_measured_responses_keep_their_channels(clicks, tmp_path, caplog):
    save(tmp_path / "rooms" / "four.wav", room_of(4), subtype="FLOAT")
    save(tmp_path / "rooms" / "two.wav", room_of(2), subtype="FLOAT")
    save(tmp_path / "noise" / "wind" / "0.wav", noise(2))
    rooms = {"impulse_responses": tmp_path / "rooms", "background": tmp_path / "noise", "targets": "dry"}
    for channels, count in {"measured": 4, "foa": 4, "stereo": 2}.items():
        made = one_click(clicks, channels=channels, **rooms)[0]
        assert made.stems[0].argmax(axis=1).tolist() == [1_600 + 3 * at for at in range(count)]
        assert np.corrcoef(made.stems[0, 1, 1_600:4_800], room_of(count)[:, 1])[0, 1] > 0.999
        assert np.abs(made.dry[0, :, 1_750:]).max() < 1e-4 * made.dry[0].max()
        assert abs(np.corrcoef(made.stems[1])[0, 1]) < 0.2
    assert "leaving out 1 response without 4 channels" in caplog.text and "mixed down" not in caplog.text
    assert one_click(clicks, channels=tmp_path / "rooms" / "four.wav")[0].mixture.shape == (4, RATE)
    assert one_click(clicks, **rooms)[0].mixture.ndim == 1 and "--channels measured" in caplog.text
    with pytest.raises(SolomixError, match="channels asks for 4, and no response"):
        Mixer(clicks, channels="foa", impulse_responses=tmp_path / "rooms" / "two.wav")


def test_a_replaced_room_is_refused(clicks, tmp_path):
    recipe = Mixer(clicks, impulse_responses=save(tmp_path / "hall.wav", room_of(1))).recipe(0)
    save(tmp_path / "hall.wav", room_of(1, seed=5))
    with pytest.raises(SolomixError, match=r"hall\.wav has changed"):
        Mixer(clicks, impulse_responses=tmp_path / "hall.wav").render(recipe)


@pytest.mark.parametrize("channels", ["mono", "foa"])
def test_dry_and_early_targets_are_the_start_of_the_reverberant_stem(clicks, channels):
    options = {"seconds": 2, "channels": channels, "physical": True, "gamma_db": 0, "seed": 1}
    made = Mixer(clicks, targets=["dry", "early"], **options)[0]
    assert np.array_equal(made.stems, Mixer(clicks, **options)[0].stems)
    wet, dry, early = (
        each[0][..., made.recipe.stems[0].onset_sample :] for each in (made.stems, made.dry, made.early)
    )
    small = 2e-3 * np.abs(wet).max()
    np.testing.assert_allclose(dry[..., :10], wet[..., :10], atol=small)
    np.testing.assert_allclose(early[..., :780], wet[..., :780], atol=small)
    assert np.abs(dry[..., 40:]).max() < small < np.abs(early[..., 40:]).max()
    assert np.abs(early[..., 830:]).max() < small / 10 < np.abs(wet[..., 830:]).max()

import numpy as np
import pytest

from rlrepro.errors import InputError
from rlrepro.results.video.cameras import FrameReader


def read(*frames):
    reader = FrameReader(iter(frames).__next__, "Sample-v0")
    return [np.array(reader.read()) for _ in frames]


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 1), (5, 7, 3), (5, 7, 4)])
@pytest.mark.parametrize(
    "grey", [np.float16(0.5), np.float32(0.5), 128.0, np.uint8(128), np.int64(128)], ids=repr
)
def test_every_way_to_write_mid_grey_is_mid_grey(shape, grey):
    [picture] = read(np.full(shape, grey))
    np.testing.assert_array_equal(picture, np.full((5, 7, 3), 128))


@pytest.mark.filterwarnings("error")
def test_values_out_of_range_are_clipped_and_do_not_wrap():
    frames = np.array([[-0.1, np.nan, 1.05]]), np.array([[-5, 0, 300]]), np.array([[0, 0, 1]], bool)
    assert [read(frame)[0][0, :, 0].tolist() for frame in frames] == [[0, 0, 255]] * 3


def test_a_dark_frame_among_floats_up_to_255_stays_dark():
    _, dark = read(np.full((2, 2), 200.0), np.full((2, 2), 1.0))
    assert dark.max() == 1


@pytest.mark.parametrize("shape", [(3, 8, 8), (8,), (2, 8, 8, 3), (0, 8, 3), (1, 5000, 3)])
def test_another_shape_is_refused_by_name(shape):
    with pytest.raises(InputError, match="Sample-v0") as refusal:
        read(np.zeros(shape, np.uint8))
    assert str(shape) in str(refusal.value)


@pytest.mark.parametrize("frame", [None, "+--+\n|  |"])
def test_what_is_no_picture_is_refused(frame):
    with pytest.raises(InputError, match="draws no picture"):
        read(frame)

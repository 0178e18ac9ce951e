"""Inputs as people have them: sounds, deep pictures, stacked arrays and other known formats."""

import gzip
import io
import os
import zipfile

import flatbuffers
import numpy as np
import pytest
import soundfile
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

from farm.models import workloads
from farm.models.inputs import tensor_files
from farm.models.inputs.encoding import Encoder
from farm.records.descriptions import Port
from farm.records.errors import UsageError
from farm.records.files import File
from farm.records.models import Input, InputSet
from farm.records.tensors import TensorSpec
from farm.suite import Overrides, load
from tests import builders
from tests.models.test_workloads import npy, samples, saved


def tone(rate, seconds=0.25, hz=440):
    return 0.5 * np.sin(2 * np.pi * hz * np.arange(int(rate * seconds)) / rate)


def sound(values, rate=16_000, name="a.wav", kind="WAV", subtype="PCM_16"):
    return saved(name, lambda stream: soundfile.write(stream, values, rate, subtype, format=kind))


def taking(*shape):
    return builders.chain("ABS", shape=shape)


def port(dtype, *shape, scale=0.0, zero_point=0):
    return Port(TensorSpec("x", dtype, shape, scale, zero_point))


@pytest.mark.parametrize(
    ("name", "kind", "subtype"),
    [
        ("a.WAV", "WAV", "PCM_16"),
        ("a.wav", "WAV", "FLOAT"),
        ("a.flac", "FLAC", "PCM_24"),
        ("recording.bin", "WAV", "PCM_16"),
    ],
)
@pytest.mark.parametrize("shape", [(1, -1), (1, 4000, 1)])
def test_a_sound_is_decoded(name, kind, subtype, shape):
    stereo = np.stack([1.5 * tone(16_000), 0.5 * tone(16_000)], 1)
    (sample,) = samples(taking(*shape), [sound(stereo, 16_000, name, kind, subtype)])
    np.testing.assert_allclose(sample["x"].ravel(), tone(16_000), atol=1e-4)


def with_sample_rate(rate):
    """A model whose metadata has only the path to its input's AudioProperties."""
    builder = flatbuffers.Builder()

    def table(slot, child, union_type=0):
        builder.StartObject(slot + 1)
        builder.PrependUOffsetTRelativeSlot(slot, child, 0)
        if union_type:
            builder.PrependUint8Slot(0, union_type, 0)
        return builder.EndObject()

    def vector(child):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(child)
        return builder.EndVector()

    builder.StartObject(2)
    builder.PrependUint32Slot(0, rate, 0)
    tensor = table(3, table(1, builder.EndObject(), union_type=4))
    builder.Finish(table(3, vector(table(2, vector(tensor)))))
    model = schema.ModelT.InitFromPackedBuf(taking(-1, -1))
    model.buffers.append(schema.BufferT(data=np.frombuffer(builder.Output(), np.uint8)))
    model.metadata = [schema.MetadataT(name="TFLITE_METADATA", buffer=len(model.buffers) - 1)]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


@pytest.mark.parametrize(("given", "rate"), [(None, 8000), (22_050, 22_050)])
def test_a_sound_is_resampled_to_the_suites_rate_or_the_metadatas(given, rate):
    file, model = sound(tone(44_100, 0.2), 44_100), with_sample_rate(8000)
    (sample,) = samples(model, [file], x=Input(sample_rate=given))
    np.testing.assert_allclose(sample["x"][0, 200:-200], tone(rate, 0.2)[200:-200], atol=1e-3)
    assert samples(model, x=Input(sample_rate=given))[0]["x"].shape == (1, rate)


def test_a_sound_is_padded_or_cut_and_with_a_hop_every_window_is_a_sample():
    file = sound(np.arange(10) / 16)
    assert (samples(taking(1, 12), [file])[0]["x"] * 16).tolist() == [[*range(10), 0, 0]]
    assert len(samples(taking(1, 4), [file])) == 1
    windows = samples(taking(1, 4), [file], x=Input(hop=3))
    assert [(16 * sample["x"][0, 0]) for sample in windows] == [0, 3, 6]


def test_a_sound_becomes_pcm_quantised_values_stereo_or_a_spectrum():
    path = sound(np.float32([[0.5, -0.25]] * 4)).path
    assert Encoder(port("int16", 1, 4)).file(path, "a.wav").data[0, 0] == 4096
    assert Encoder(port("int8", 4, scale=1 / 128, zero_point=3)).file(path, "a.wav").data[0] == 19
    assert Encoder(port("float32", 1, 4, 2)).file(path, "a.wav").data[0, 3].tolist() == [0.5, -0.25]
    assert Encoder(port("float32", 2, 4)).file(path, "a.wav").data[:, 3].tolist() == [0.5, -0.25]
    frames = Encoder(port("float32", 1, 1, 257)).sound(sound(tone(16_000)).path, "a.wav", True)
    expected = np.abs(np.fft.rfft(tone(16_000)[128:640]))
    np.testing.assert_allclose(frames[1].data.ravel(), expected, atol=0.01)


def test_an_open_sound_input_gets_a_second_and_any_guess_comes_with_advice():
    graph = builders.Graph()
    graph.output("y", graph.op("ABS", [graph.input("waveform", (-1, -1))], (-1, -1)))
    assert samples(builders.build(graph))[0]["waveform"].shape == (1, 16_000)
    guessed = workloads.workload(builders.model(taking(-1, -1)), "", InputSet())
    assert "[1, 32] for 'x'" in workloads.shape_advice(guessed)
    assert not workloads.shape_advice(workloads.workload(builders.model(taking(4)), "", InputSet()))


RAMP = np.linspace(0, 1, 16).reshape(4, 4)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("a.pgm", np.rint(RAMP * 65535).astype(np.uint16)),
        ("a.png", np.rint(RAMP * 65535).astype(np.uint16)),
        ("a.tif", np.rint(RAMP * 65535).astype(np.uint16)),
        ("a.tif", np.rint(RAMP * (2**31 - 1)).astype(np.int32)),
        ("a.tiff", RAMP.astype(np.float32)),
        ("a.tiff", (RAMP * 255).astype(np.float32)),
        ("a.pgm", b"P5\n4 4\n1023\n" + np.rint(RAMP * 1023).astype(">u2").tobytes()),
    ],
)
def test_a_picture_is_scaled_by_its_depth(tmp_path, name, pixels):
    path = tmp_path / name
    path.write_bytes(pixels) if isinstance(pixels, bytes) else Image.fromarray(pixels).save(path)
    (sample,) = samples(taking(1, 4, 4, 3), [File.at(path)], x=Input(std=255))
    np.testing.assert_allclose(sample["x"][0], np.dstack([RAMP] * 3), atol=1e-3)


def zipped(stream):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("cat.jpg", b"")


@pytest.mark.parametrize(
    ("file", "said"),
    [
        (lambda: File.of("x.csv", b"1,2,3,4,5,6,7,8\n"), "in the format CSV"),
        (lambda: File.of("x.mp4", bytes(16)), "in the format MP4"),
        (lambda: File.of("x", gzip.compress(bytes(100))), "in the format GZ"),
        (lambda: File.of("x.wav", bytes(16)), "cannot be read as a sound"),
        (lambda: File.of("x.m4a", bytes(16)), "Save it again as WAV"),
        (lambda: sound(np.zeros(0)), "holds no sound"),
        (lambda: saved("x.zip", zipped), "zip archive without numpy arrays"),
    ],
)
def test_a_known_format_is_never_raw_bytes(file, said):
    with pytest.raises(UsageError, match=said):
        samples(taking(1, -1), [file()])


def test_what_cannot_be_made_from_a_file_is_explained():
    with pytest.raises(UsageError, match=r"does not hold a waveform.*mel bands"):
        samples(taking(1, 3, 40), [sound(tone(8000))])
    with pytest.raises(UsageError, match="apply to sound files"):
        samples(taking(1, 4), x=Input(hop=2))
    depths = saved("d.tif", lambda s: Image.fromarray(np.float32(RAMP * 9000)).save(s, "tiff"))
    with pytest.raises(UsageError, match="from 0 to 9000, so its white is unknown"):
        samples(taking(1, 4, 4, 1), [depths])
    with pytest.raises(UsageError, match="in the format WAV"):
        tensor_files.read_tensor(sound(np.zeros(2)).path, port("float32", 12), "output", "y.bin")


def test_raw_values_that_start_like_a_format_are_raw():
    (sample,) = samples(taking(1, 4), [File.of("x.bin", b"BM" + bytes(14))])
    assert sample["x"].tobytes() == b"BM" + bytes(14)


@pytest.mark.parametrize("shape", [(5, 1, 2, 3), (5, 2, 3), (5, 6), (1, 5, 2, 3)])
def test_a_stacked_array_is_its_samples(shape):
    found = samples(taking(1, 2, 3), [npy(np.arange(30).reshape(shape))])
    assert [sample["x"][0, 0, 0] for sample in found] == [0, 6, 12, 18, 24]


def test_an_archive_of_stacks_is_its_samples_and_an_open_batch_stays_a_batch():
    arrays = {"a": np.ones((3, 4), np.float32), "b": np.ones(4, np.float32)}
    assert (
        len(samples(builders.two_inputs(), [saved("s.npz", lambda s: np.savez(s, **arrays))])) == 3
    )
    assert [s["x"].shape for s in samples(taking(-1, 4), [npy(arrays["a"])])] == [(3, 4)]
    with pytest.raises(UsageError, match="expected float32"):
        samples(taking(1, -1, 4), [npy(np.ones((4, 8)))])


def test_one_sample_serves_float_and_quantised_inputs_in_either_layout():
    pixels = np.random.RandomState(0).randint(0, 256, (16, 20, 3), np.uint8)
    given = Input(mean=(0, 10, 20), std=255)
    real = (pixels - np.float32([0, 10, 20])) / 255
    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, "png")
    last = Encoder(port("float32", 1, 16, 20, 3), given)
    first = Encoder(port("int8", 1, 3, 16, 20, scale=0.01, zero_point=-5), given)
    for encoder in (last, first):
        made = [encoder.array(one, "s") for one in (pixels, real, real.transpose(2, 0, 1))]
        for tensor in (*made, encoder.file(File.of("a", stream.getvalue()).path)):
            values = (
                tensor.data[0] if encoder is last else (tensor.data[0].T.swapaxes(0, 1) + 5) / 100
            )
            np.testing.assert_allclose(values, real, atol=0.0051)
    assert last.array(pixels[::2, ::2], "s").data.shape == (1, 16, 20, 3)
    with pytest.raises(UsageError, match=r"s is float64 \[7\]"):
        last.array(np.zeros(7), "s")


def test_file_names_that_are_not_utf_8_are_taken(farm, tmp_path):
    name = os.fsdecode(b"caf\xe9")
    builders.save(tmp_path / "models" / f"{name}.tflite", taking(1, 4))
    builders.save(tmp_path / "samples" / f"{name}.bin", np.float32([1, -2, 3, 4]).tobytes())
    (model,) = load([str(tmp_path / "models")], Overrides()).models
    assert model.name == r"caf\xe9"
    quick = ("--device", "host", "--delegate", "cpu", "--launches", 1, "--iterations", 2)
    done = farm("run", "models", "--inputs", "samples", *quick, "--json")
    assert [(r["model"], r["status"]) for r in done.json["results"]] == [(r"caf\xe9", "ok")], done

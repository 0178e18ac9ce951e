import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from farm.models import workloads
from farm.records.errors import UsageError
from farm.records.files import File
from farm.records.models import Input, InputSet, Step
from tests import builders


def saved(name, write):
    stream = io.BytesIO()
    write(stream)
    return File.of(name, stream.getvalue())


def npy(array):
    return saved("x.npy", lambda stream: np.save(stream, np.asarray(array, np.float32)))


def png(pixels, **options):
    image = Image.fromarray(np.asarray(pixels, np.uint8))
    return saved("photo.PNG", lambda stream: image.save(stream, "png", **options))


def samples(content, files=(), **tensors):
    given = InputSet(files=tuple(files), tensors=tensors)
    workload = workloads.workload(builders.model(content), "", given)
    return [{tensor.name: tensor.data for tensor in sample} for sample in workload.call.samples]


def test_cases_are_signatures_or_steps():
    model = builders.model(builders.accumulator())
    assert workloads.calls(builders.model(builders.conv_net())) == ("",)
    assert workloads.calls(model) == ("add", "read")
    assert workloads.calls(replace(model, signatures=("read",))) == ("read",)
    steps = (Step("read"), Step("add", name="learn"), Step("read"))
    assert workloads.calls(replace(model, steps=steps)) == ("read", "learn", "read#2")
    with pytest.raises(UsageError, match=r"no signature 'raed'\. Did you mean 'read'"):
        workloads.calls(replace(model, signatures=("raed",)))


def test_a_step_has_those_before_it_as_its_prelude():
    steps = (Step("add", repeat=5, tensors={"x": Input(value=2)}), Step("read"))
    model = builders.model(builders.accumulator(), steps=steps)
    workload = workloads.workload(model, "read", InputSet())
    (before,) = workload.prelude
    assert (before.signature, before.repeat, workload.stateful) == ("add", 5, True)
    assert before.samples[0][0].data.tolist() == [[2, 2, 2, 2]]
    fewer = replace(model, steps=(replace(steps[0], repeat=4), steps[1]))
    assert workloads.workload(fewer, "read", InputSet()).inputs_sha256 != workload.inputs_sha256


def test_restore_comes_after_save_unless_it_is_given_a_checkpoint():
    graphs = builders.Graph("restore"), builders.Graph("save")
    for graph, kind in zip(graphs, ("FlexRestoreV2", "FlexSaveV2"), strict=True):
        graph.output("status", graph.op(kind, [graph.input("path", (1,), "string")], ()))
    model = builders.model(builders.build(*graphs))
    workload = workloads.workload(model, "restore", InputSet())
    (saving,) = workload.prelude
    assert saving.signature == "save"
    assert saving.samples[0][0].to_bytes() == workload.call.samples[0][0].to_bytes()
    given = replace(model, checkpoints=(File.of("checkpoint", b"weights"),))
    assert not workloads.workload(given, "restore", InputSet()).prelude


def test_each_file_is_a_sample_and_what_is_not_given_is_generated():
    found = samples(builders.two_inputs(), a=Input(files=(npy([[1] * 4]), npy([[2] * 4]))))
    assert [sample["a"][0, 0] for sample in found] == [1, 2]
    assert not np.array_equal(found[0]["b"], found[1]["b"])


def test_an_open_axis_follows_the_input_that_is_given():
    (sample,) = samples(builders.two_inputs((1, -1)), a=Input(files=(npy(np.ones((1, 7))),)))
    assert sample["b"].shape == (1, 7)
    assert samples(builders.two_inputs((-1, 4)), a=Input(shape=(5, 4)))[0]["b"].shape == (5, 4)


def test_values_and_ranges_are_real_numbers():
    (sample,) = samples(builders.conv_net(int8=True), image=Input(value=1.0))
    assert set(sample["image"].ravel()) == {127}
    ids = samples(builders.lookup(count=99), ids=Input(range=(2, 3)))[0]["ids"]
    assert set(ids.ravel()) == {2, 3}
    assert samples(builders.lookup(count=2), ids=Input(value=(4, 1)))[0]["ids"].tolist() == [[4, 1]]


def test_an_image_is_resized_and_normalised_per_channel():
    photo = png(np.full((5, 9, 3), (255, 100, 0)))
    given = Input(files=(photo,), mean=(55, 0, 10), std=100)
    (last,) = samples(builders.chain("ABS", shape=(1, 4, 4, 3)), x=given)
    (first,) = samples(builders.chain("ABS", shape=(1, 3, 8, 8)), x=given)
    np.testing.assert_allclose(last["x"][0, 2, 2], (2, 1, -0.1))
    np.testing.assert_allclose(first["x"][0, :, 2, 2], (2, 1, -0.1))


def test_an_image_fills_a_quantised_inputs_range():
    (sample,) = samples(builders.conv_net(int8=True), [png(np.full((32, 32, 3), (255, 100, 0)))])
    assert sample["image"][0, 0, 0].tolist() == [127, -28, -128]


@pytest.mark.parametrize(("resize", "corner"), [("stretch", 10), ("crop", 200), ("pad", 0)])
def test_resizing_stretches_crops_or_pads(resize, corner):
    wide = np.full((16, 64), 200)
    wide[:, :16] = 10
    given = Input(files=(png(wide),), resize=resize, std=1)
    (sample,) = samples(builders.chain("ABS", shape=(1, 16, 16, 1)), x=given)
    assert sample["x"][0, 0, 0, 0] == corner


def test_a_photo_is_turned_as_its_camera_says():
    exif = Image.Exif()
    exif[0x0112] = 3  # upside down
    given = Input(files=(png([[9, 0], [0, 0]], exif=exif),), std=1)
    (sample,) = samples(builders.chain("ABS", shape=(1, 2, 2, 1)), x=given)
    assert sample["x"].ravel().tolist() == [0, 0, 0, 9]


ONE = npy([[1] * 4])


@pytest.mark.parametrize(
    ("files", "tensors", "said"),
    [
        ([], {"aa": Input()}, "no input 'aa'. Did you mean 'a'"),
        ([ONE], {}, "holds one tensor, and the model takes 2"),
        ([], {"a": Input(files=(ONE,) * 2), "b": Input(files=(ONE,) * 3)}, "2 for 'a', 3 for 'b'"),
        ([], {"a": Input(shape=(2, 5))}, r"is \[\?,4\], so it cannot take the shape \[2, 5\]"),
        ([], {"a": Input(shape=(10**9, 4))}, "limit for one tensor"),
        ([], {"a": Input(range=(3, 1))}, "holds no value"),
        ([], {"a": Input(value="text")}, "float32, which cannot hold 'text'"),
        ([], {"a": Input(value=(1, 2))}, "needs 1 or 4 items"),
        ([], {"a": Input(value=1, range=(0, 1))}, "Keep one"),
        ([], {"a": Input(files=(png([[0]]),))}, "not an image's shape"),
    ],
)
def test_settings_that_do_not_fit_are_refused(files, tensors, said):
    with pytest.raises(UsageError, match=said):
        samples(builders.two_inputs((-1, 4)), files, **tensors)


def test_a_broken_image_and_too_many_samples_are_refused():
    with pytest.raises(UsageError, match=r"a\.jpg cannot be read as an image"):
        samples(builders.conv_net(), [File.of("a.jpg", b"not a picture")])
    with pytest.raises(UsageError, match="Use fewer samples"):
        workloads.workload(builders.model(builders.lookup()), "", InputSet(samples=10**7))

"""Reading data sets as people have them, and refusing bad ones by name."""

from collections import Counter

import numpy as np
import pytest

from farm.models.datasets import class_names, diagnosis
from farm.records.errors import UsageError
from tests import builders
from tests.datasets import made
from tests.datasets.made import COLOURS, bound, desktop_percent, index_of


@pytest.fixture
def net(tmp_path):
    return made.colour_net(tmp_path / "net.tflite", names=COLOURS)


@pytest.fixture
def val(tmp_path):
    return made.class_folders(tmp_path / "val")


def labelled(index):
    return {name: index.classes[at] for name, at in zip(index.files, index.labels, strict=True)}


def test_the_names_of_folders_are_found_in_the_models_metadata(net, val):
    (val / "red" / "notes.txt").write_text("not a sample")
    (val / ".cache").mkdir()
    assert desktop_percent(net, val) == 100


def test_without_names_classes_are_in_alphabetical_order_unless_a_file_gives_them(tmp_path, val):
    net = made.colour_net(tmp_path / "plain.tflite")
    assert desktop_percent(net, val) == pytest.approx(100 / 3)
    assert "alphabetical" in bound(net, val).reading.note
    (tmp_path / "labels.txt").write_text("0 Red\r\n1 GREEN\r\n\r\n2 blue\r\n", "utf-8-sig")
    assert desktop_percent(net, val, class_names=str(tmp_path / "labels.txt")) == 100


@pytest.mark.parametrize("shift", [0, 1])
def test_numbers_may_count_with_or_without_the_background(tmp_path, shift):
    net = made.colour_net(tmp_path / "net.tflite", background=True, names=("background", *COLOURS))
    assert desktop_percent(net, made.archive(tmp_path / "val.npz", 9, shift=shift)) == 100


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("file,label\nred/0.png,0\ngreen/1.png,1\n", "utf-8"),
        ("Our set\r\n\r\nLabel;File\r\n0,0;red\\0.png\r\n;\r\n1,0;green\\1.png\r\n", "utf-8-sig"),
        ('note\t"File name"\tclass\nä\tred/0.png\t00\n\t"green/1.png"\t 1\n', "utf-16"),
    ],
)
def test_a_csv_is_read_as_spreadsheets_save_it(net, val, text, encoding):
    (val / "val.csv").write_bytes(text.encode(encoding))
    assert labelled(index_of(net, val / "val.csv")) == {"red/0.png": "0", "green/1.png": "1"}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_may_have_one_hot_labels_and_channels_first(tmp_path, net, save):
    images, labels = made.pixels(9)
    values = np.asfortranarray(images.transpose(0, 3, 1, 2) / 255)
    save(tmp_path / "val.npz", x=values, y=np.eye(3)[labels])
    assert desktop_percent(net, tmp_path / "val.npz") == 100


@pytest.mark.parametrize(
    ("image", "mask"),
    [("images/a.png", "masks/a.png"), ("a.png", "a_mask.png"), ("a.bmp", "a.png")],
)
def test_masks_are_found_beside_their_images_and_compared_at_their_own_size(tmp_path, image, mask):
    labels = np.zeros((32, 64), np.uint8)
    labels[:, 32:] = 2
    made.save_picture(tmp_path / "val" / image, (255 * np.eye(3)[labels]).astype(np.uint8))
    labels[:, :8], labels[:, 56:] = 2, 255
    made.save_picture(tmp_path / "val" / mask, labels)
    net = made.colour_segmenter(tmp_path / "net.tflite")
    assert desktop_percent(net, tmp_path / "val") == pytest.approx(75)  # 24 of 32 columns each
    assert desktop_percent(net, tmp_path / "val", "dataset.resize=pad") == pytest.approx(75)
    assert desktop_percent(net, tmp_path / "val", "dataset.resize=crop") == 100


def test_a_subset_is_seeded_and_keeps_the_classes_in_proportion(tmp_path, net):
    labels = np.repeat([0, 1, 2], [150, 49, 1])
    np.savez(tmp_path / "val.npz", image=made.pixels(200)[0], label=labels)
    first, again, other = (
        index_of(net, tmp_path / "val.npz", f"dataset.seed={seed}", subset=41) for seed in (0, 0, 1)
    )
    assert Counter(labels[first.rows].tolist()) == {0: 30, 1: 10, 2: 1}
    assert first.labels == labels[first.rows].tolist()
    assert first.rows == again.rows != other.rows


def test_the_index_follows_the_content_and_not_the_place(tmp_path, net, val):
    before = made.loaded(net, val).dataset.path.sha256
    moved = val.rename(tmp_path / "moved")
    assert made.loaded(net, moved).dataset.path.sha256 == before
    made.save_picture(moved / "red" / "0.png", made.pixels(1, seed=5)[0][0])
    assert made.loaded(net, moved).dataset.path.sha256 != before


def cut_off(val, suffix):
    made.save_picture(path := val / "red" / f"cut{suffix}", made.pixels(1, 200)[0][0])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    return val


def listing(val, text):
    (val / "val.csv").write_text(text)
    return val / "val.csv"


def arrays(val, **content):
    np.savez(val / "val.npz", **content)
    return val / "val.npz"


def masks(val, mask):
    made.save_picture(val / "seg/images/a.png", made.pixels(1)[0][0])
    made.save_picture(val / "seg/masks/a.png", mask)
    return val / "seg"


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda val: val / "nowhere", "nowhere: No such file"),
        (lambda val: cut_off(val, ".jpg"), "cut.jpg cannot be read as an image"),
        (lambda val: cut_off(val, ".png"), "cut.png cannot be read as an image"),
        (lambda val: (val / "pink").mkdir() or val, "The class 'pink' is empty"),
        (lambda val: (val / "red").rename(val / "redd").parent, "no class 'redd'.*mean 'red'"),
        (lambda val: listing(val, "file,label\nred/0.png,0\ngone.png,1\n"), ": gone.png"),
        (lambda val: listing(val, "file,label\nred/0.png,7\n"), r"7 \(of red/0.png\) is out of"),
        (lambda val: listing(val, "file,label\nred/0.png,3\n"), "label_offset = -1"),
        (lambda val: listing(val, "file,label\nred/0.png,\n"), "line 2"),
        (lambda val: listing(val, "file,truth\nred/0.png,0\n"), "no column `label`"),
        (lambda val: arrays(val, x=np.ones((2, 5)), label=[0, 1]), r"not fit net.*\[5\]"),
        (lambda val: arrays(val, x=np.ones((2, 5)), label=[0]), "one row for each sample"),
        (lambda val: arrays(val, x=np.full((1, 5), np.nan), label=[0]), "row 0 of 'x' has NaN"),
        (lambda val: arrays(val, image=made.pixels(2)[0], truth=[0, 1]), "'truth' is no input"),
        (lambda val: arrays(val, x=np.ones((1, 5)), label=[0.5]), "name a `scorer`"),
        (lambda val: made.coco(val / "a.json", category_id=9), "annotation 7 has the category"),
        (lambda val: made.coco(val / "a.json"), "needs a detector"),
        (lambda val: masks(val, made.pixels(1)[0][0]), "a.png has colours"),
        (lambda val: masks(val, np.zeros((16, 4), np.uint8)), "a.png is 4×16"),
        (lambda val: masks(val, np.zeros((16, 16), np.uint8)), "for each pixel"),
    ],
)
def test_bad_input_is_named(net, val, spoil, said):
    with pytest.raises(UsageError, match=said):
        bound(net, spoil(val))


def test_a_mask_with_a_class_that_the_model_lacks_is_named(tmp_path):
    dataset = masks(tmp_path, np.full((16, 16), 3, np.uint8))
    with pytest.raises(UsageError, match=r"label 3 \(in masks/a.png\) is out of range"):
        bound(made.colour_segmenter(tmp_path / "net.tflite"), dataset)


def test_a_setting_without_a_data_set_is_refused(tmp_path):
    model = builders.save(tmp_path / "net.tflite", builders.chain("ADD"))
    with pytest.raises(UsageError, match="no data set for `subset`"):
        made.suites.load([model], made.Overrides(subset=3))


@pytest.mark.parametrize(
    "text",
    [
        "cat\nsea lion\n",
        "1: sea lion\n0: cat",
        '["cat", "sea lion"]',
        '{"sea lion": 1, "cat": 0}',
        '{"stride": 32, "names": {"0": "cat", "1": "sea lion"}}',
    ],
)
def test_a_labels_file_has_many_spellings(text):
    assert class_names._parsed(text) == ["cat", "sea lion"]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("return outputs['logits']", r"failed on red/0.png with KeyError.*\(scores\)"),
        ("return 90", "gave 90 for red/0.png"),
        ("return (", "cannot be loaded: SyntaxError"),
    ],
)
def test_a_broken_scorer_is_found_before_anything_is_measured(tmp_path, net, val, body, said):
    (tmp_path / "score.py").write_text(f"def score(outputs, label):\n    {body}\n")
    dataset = listing(val, "file,label\nred/0.png,red\n")
    with pytest.raises(UsageError, match=said):
        bound(net, dataset, scorer=f"{tmp_path}/score.py:score")


@pytest.mark.parametrize(
    ("shape", "scale", "kept", "cause", "setting"),
    [
        ({"order": (2, 1, 0)}, 255, (0, 2), "channel order", 'channels = "bgr"'),
        ({"order": (1, 0, 1, 2), "floor": -1}, 255, (0, 2), "label offset", "label_offset = 1"),
        ({"floor": 0.4}, 255**2, (0, 1, 2), "normalisation", "mean = 0, std = 0.003922"),
        ({"floor": 1e9}, 255, (0, 1, 2), "unknown", ""),
    ],
)
def test_the_cause_of_a_score_near_chance_is_found(tmp_path, shape, scale, kept, cause, setting):
    images, labels = made.pixels(18)
    chosen = np.isin(labels, kept)
    dataset = arrays(tmp_path, image=images[chosen] / scale, label=labels[chosen])
    net = made.colour_net(tmp_path / "net.tflite", **shape)
    found = diagnosis.diagnose(bound(net, dataset), None)
    assert (found.cause, found.setting) == (cause, setting)
    if setting:
        keys = [f"dataset.{one.replace(' ', '')}" for one in setting.split(", ")]
        assert desktop_percent(net, dataset, *keys) == 100

import hashlib
import io
import socket
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from farm.records.delegates import BUILT_IN
from farm.records.errors import UsageError
from farm.records.files import File
from farm.records.runtimes import RuntimeChoice
from farm.runners.runtimes import resolve
from tests import builders, libraries

PHONE = "android-arm64"
LITERT = "/com/google/ai/edge/litert/litert/1.4.1/litert-1.4.1.aar"
LITERT_GPU = "/com/google/ai/edge/litert/litert-gpu/1.4.1/litert-gpu-1.4.1.aar"
FLEX = (
    "/org/tensorflow/tensorflow-lite-select-tf-ops/2.16.1/tensorflow-lite-select-tf-ops-2.16.1.aar"
)
JNI, GPU_JNI, FLEX_JNI = (f"libtensorflowlite{part}_jni.so" for part in ("", "_gpu", "_flex"))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FARM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def real():
    return libraries.litert_arm64().read_bytes()


@pytest.fixture(scope="module")
def companion(real):
    """An arm64 library that is no runtime: a real one's header, with no section table."""
    return real[:40] + bytes(24)


def aar(members, abi="arm64-v8a"):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("AndroidManifest.xml", "<manifest/>")
        for name, content in members.items():
            archive.writestr(f"jni/{abi}/{name}", content)
    return stream.getvalue()


def resolved(source, *delegates, flex=False, platform=PHONE, chip="", **settings):
    choice = RuntimeChoice(source=source and str(source), **settings)
    return resolve(choice, platform, [BUILT_IN[name] for name in delegates], flex, chip)


def fill(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


class Repository(ThreadingHTTPServer):
    """A Maven repository on the loopback interface."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.cut_off, self.asked = {}, set(), []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def publish(self, path, content, algorithm="sha256"):
        self.files[path] = content
        self.files[f"{path}.{algorithm}"] = hashlib.new(algorithm, content).hexdigest().encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if (content := self.server.files.get(self.path)) is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2 if self.path in self.server.cut_off else None])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def repository(monkeypatch, real, companion):
    with Repository() as server:
        server.publish(LITERT, aar({JNI: real}))
        server.publish(LITERT_GPU, aar({GPU_JNI: companion}))
        server.publish(FLEX, aar({FLEX_JNI: companion}), "sha1")
        monkeypatch.setenv("FARM_MAVEN_MIRROR", server.url)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def offline(monkeypatch):
    """A mirror at a port that we hold, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "FARM_MAVEN_MIRROR", f"http://me:secret@127.0.0.1:{held.getsockname()[1]}"
        )
        yield


def test_phones_default_to_litert_and_download_it_once(repository, real):
    runtime = resolved(None, "cpu")
    assert (runtime.name, runtime.library.path.read_bytes()) == ("litert:1.4.1", real)
    assert (runtime.gpu, runtime.flex) == (None, None)
    assert resolved(None, "cpu") == runtime
    assert repository.asked == [f"{LITERT}.sha256", LITERT]


def test_gpu_and_flex_archives_come_when_needed(repository):
    runtime = resolved("litert:1.4.1", "gpu-fp16", flex=True)
    assert (runtime.gpu.name, runtime.flex.name) == (GPU_JNI, FLEX_JNI)


def test_litert_2_brings_its_own_accelerator(repository, real, companion):
    members = {"libLiteRt.so": real, "libLiteRtClGlAccelerator.so": companion}
    repository.publish(LITERT.replace("1.4.1", "2.2.0"), aar(members))
    assert [file.name for file in resolved("litert:2.2.0", "gpu").extras] == [*members][1:]
    assert resolved("litert:2.2.0", "cpu").extras == ()


def test_litert_2_3_has_its_accelerator_and_each_npu_in_an_archive(repository, real, companion):
    members = {
        "litert": "libLiteRt.so",
        "litert-gpu": "libLiteRtClGlAccelerator.so",
        "litert-npu-runtime-qualcomm": "libLiteRtDispatch_Qualcomm.so",
        "litert-npu-runtime-google-tensor": "libLiteRtDispatch_GoogleTensor.so",
    }
    for name, library in members.items():
        content = aar({library: real if name == "litert" else companion})
        repository.publish(f"/com/google/ai/edge/litert/{name}/2.3.0/{name}-2.3.0.aar", content)

    def extras(delegate, chip):
        return [file.name for file in resolved("litert:2.3.0", delegate, chip=chip).extras]

    assert extras("gpu", "SM8650") == ["libLiteRtClGlAccelerator.so"]
    assert extras("npu", "SM8650") == ["libLiteRtDispatch_Qualcomm.so"]
    assert extras("npu", "Tensor G5") == ["libLiteRtDispatch_GoogleTensor.so"]
    assert extras("npu", "s5e9945") == []


def test_tflite_2_17_is_the_release_that_it_points_to(repository, real, companion):
    repository.publish(LITERT.replace("1.4.1", "1.0.1"), aar({JNI: real}))
    repository.publish(LITERT_GPU.replace("1.4.1", "1.0.1"), aar({GPU_JNI: companion}))
    runtime = resolved("tflite:2.17.0", "gpu", flex=True)
    assert (runtime.library.name, runtime.gpu.name, runtime.flex.name) == (JNI, GPU_JNI, FLEX_JNI)


def test_nobody_is_told_to_fetch_a_file_that_does_not_exist(repository):
    with pytest.raises(UsageError, match="no such version") as caught:
        resolved("tflite:2.18.0")
    assert "Fetch" not in str(caught.value)


def test_an_apps_libs_folder_gives_each_chip_its_own_npu(tmp_path, real, companion):
    archives = {
        "litert-2.3.0.aar": aar({"libLiteRt.so": real}),
        "litert-api-2.3.0.aar": aar({}),
        "litert-npu-runtime-mediatek-2.3.0.aar": aar({"libLiteRtDispatch_MediaTek.so": companion}),
        "litert-npu-runtime-qualcomm-2.3.0.aar": aar({"libLiteRtDispatch_Qualcomm.so": companion}),
        "qnn-runtime-2.50.0.aar": aar({"libQnnHtp.so": companion}),
        "scanner.aar": aar({"libscanner.so": companion}, "armeabi-v7a"),
    }
    for source in (fill(tmp_path, archives), tmp_path / "litert-2.3.0.aar"):
        extras = resolved(source, "npu", chip="SM8750").extras
        assert [file.name for file in extras] == ["libLiteRtDispatch_Qualcomm.so", "libQnnHtp.so"]


def test_a_suites_mirror_wins_over_the_environments(repository, offline, real):
    path = "/org/tensorflow/tensorflow-lite/2.16.1/tensorflow-lite-2.16.1.aar"
    repository.publish(path, aar({JNI: real}))
    assert resolved("tflite:2.16.1", mirror=f"{repository.url}/").library.name == JNI


def test_a_cut_off_download_is_not_kept(repository, cache):
    repository.cut_off.add(LITERT)
    with pytest.raises(UsageError, match="cut off"):
        resolved("litert:1.4.1")
    assert not list(cache.rglob("*.aar"))
    repository.cut_off.clear()
    assert resolved("litert:1.4.1").library.name == JNI


@pytest.mark.parametrize("checksum", [b"0" * 64, b"<html>Sign in</html>"])
def test_a_download_that_is_not_the_published_one_is_not_kept(repository, cache, checksum):
    repository.files[f"{LITERT}.sha256"] = checksum
    with pytest.raises(UsageError, match="checksum"):
        resolved("litert:1.4.1")
    assert not list(cache.rglob("*.aar"))


def test_offline_names_the_file_and_its_place_and_then_takes_it(offline, cache, real):
    place = cache / "runtimes" / "litert-1.4.1.aar"
    with pytest.raises(UsageError, match="offline") as caught:
        resolved(None)
    assert f"{LITERT} yourself and save it as {place}" in str(caught.value)
    assert "secret" not in str(caught.value)
    place.write_bytes(aar({JNI: real}))
    assert resolved(None).library.name == JNI


@pytest.mark.parametrize(
    ("name", "api", "message"),
    [
        ("lietrt:1.4.1", "auto", "Did you mean 'litert'"),
        ("litert:latest", "auto", "exact version"),
        ("litert:1.4.1/../x", "auto", "exact version"),
        ("litert:9.9.9", "auto", "no such version"),
        ("litert:2.0.3", "auto", "2.1.6 or later"),
        ("litert:2.1.5", "litert", "2.1.6 or later"),
    ],
)
def test_bad_names(repository, name, api, message):
    with pytest.raises(UsageError, match=message):
        resolved(name, api=api)


def test_a_library_takes_along_only_what_it_needs(tmp_path, real, companion):
    neighbours = (GPU_JNI, FLEX_JNI, "libc++_mine.so", "libunrelated.so", "libm.so.6")
    linked = real.replace(b"libstdc++.so.6\0", b"libc++_mine.so\0")
    fill(tmp_path, {"libmine.so": linked} | dict.fromkeys(neighbours, companion))
    for source in (tmp_path / "libmine.so", tmp_path):
        runtime = resolved(source, "gpu")
        assert runtime.library == File.at(tmp_path / "libmine.so")
        assert (runtime.gpu.name, runtime.flex) == (GPU_JNI, None)
        assert [file.name for file in runtime.extras] == ["libc++_mine.so"]


def test_a_folder_of_abis_gives_each_device_its_own(tmp_path, real):
    fill(tmp_path / "jniLibs" / "arm64-v8a", {JNI: real})
    fill(tmp_path / "jniLibs" / "x86_64", {JNI: real[:18] + b"\x3e\0" + real[20:]})
    for platform, abi in ((PHONE, "arm64-v8a"), ("android-x86_64", "x86_64")):
        assert resolved(tmp_path / "jniLibs", platform=platform).library.path.parent.name == abi


def test_an_aar_finds_the_gpu_archive_of_its_own_version(tmp_path, real, companion):
    archives = {
        "litert-1.4.1.aar": aar({JNI: real}),
        "litert-gpu-1.4.0.aar": aar({GPU_JNI: companion + b"old"}),
        "litert-gpu-1.4.1.aar": aar({GPU_JNI: companion}),
    }
    runtime = resolved(fill(tmp_path, archives) / "litert-1.4.1.aar", "gpu")
    assert runtime.gpu.path.read_bytes() == companion


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("empty.so", lambda real, other: b"", "neither a shared library"),
        ("model.tflite", lambda real, other: builders.conv_net(), "neither a shared library"),
        ("libz.so", lambda real, other: other, "not a TFLite or LiteRT runtime"),
        ("half.so", lambda real, other: real[:100_000], "cut off"),
        ("x86.so", lambda real, other: real[:18] + b"\x3e\0" + real[20:], "built for x86_64"),
        ("v7.aar", lambda real, other: aar({JNI: other}, "armeabi-v7a"), "for armeabi-v7a"),
        ("api.aar", lambda real, other: aar({}), "no native library"),
        ("gpu.aar", lambda real, other: aar({GPU_JNI: other}), "holds no TFLite or LiteRT"),
        ("half.aar", lambda real, other: aar({JNI: real})[:9999], "not a whole .aar"),
    ],
)
def test_files_that_are_no_runtime_for_the_phone(tmp_path, real, companion, name, make, message):
    with pytest.raises(UsageError, match=message):
        resolved(fill(tmp_path, {name: make(real, companion)}) / name)


def test_a_host_refuses_an_android_library_for_its_own_processor(tmp_path, test_data):
    fill(tmp_path, {JNI: (test_data / "android" / "tflite-2.15" / JNI).read_bytes()})
    with pytest.raises(UsageError, match="built for Android"):
        resolved(tmp_path, platform="linux-aarch64")


def test_two_runtimes_in_a_folder_are_not_guessed_between(tmp_path, real):
    with pytest.raises(UsageError, match="several runtimes"):
        resolved(fill(tmp_path, {JNI: real, "libLiteRt.so": real}))


@pytest.mark.slow
def test_a_phone_runs_a_downloaded_runtime(farm, lab, repository, tmp_path):
    repository.publish(LITERT, aar({JNI: libraries.classic_host().read_bytes()}, "x86_64"))
    lab.add()
    model = builders.save(tmp_path / "net.tflite", builders.conv_net())
    # The lab has a network of its own, so the download is made from outside it.
    resolved(None, platform="android-x86_64")
    done = farm("run", model, "--delegate=xnnpack", "--launches=1", "--json", prefix=lab.prefix)
    assert [(one["status"], one["accuracy"]) for one in done.json["results"]] == [("ok", "match")]

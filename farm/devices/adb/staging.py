"""The files that we keep on a phone, each named by its SHA-256."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator

from farm.devices.adb.server import CHUNK_BYTES
from farm.devices.adb.shell import HOME, Shell
from farm.devices.processes import changed
from farm.records.errors import DeviceError, DeviceFull
from farm.records.files import File

_HASHED_BYTES_PER_S = 5e6  # at least, on the slowest phone
_SMALL_BYTES = 1 << 20  # so little is pushed without first asking whether it fits
_HEADROOM_SHARE, _MOST_HEADROOM_BYTES = 0.05, 500e6  # left free for outputs, and for Android


def path_of(file: File) -> str:
    return f"{HOME}/files/{file.sha256}"


def parse_stamps(text: str) -> dict[str, str]:
    """Each file's stamp, which any write changes, by the file's name."""
    rows = (line.partition("|") for line in text.split("\n"))
    return {path.rpartition("/")[2]: stamp for stamp, _, path in rows if path}


class Staging:
    """Trusts a file only after hashing it on the phone, and then only while its stamp stays."""

    def __init__(self, shell: Shell, on_push: Callable[[int], None]) -> None:
        self._shell, self._on_push = shell, on_push
        self.stamps: dict[str, str] = {}  # of the trusted files, by hash
        (probe,) = shell.ask("mkdir -p $FARM/files $FARM/kept; sha256sum")
        self._algorithm = "sha256" if probe else "sha1"  # Android 7 has only the second

    def stage(self, files: Iterable[File]) -> None:
        wanted = {file.sha256: file for file in files}
        missing = self.unsound([file for file in wanted.values() if file.sha256 not in self.stamps])
        if not missing:
            return
        if (size := sum(file.size for file in missing)) > _SMALL_BYTES:
            self._make_room(size, keep=wanted)
        for file in missing:
            try:
                self._shell.transport.push(self._chunks(file), path_of(file))
            except DeviceFull:
                self._make_room(file.size, keep=wanted)
                self._shell.transport.push(self._chunks(file), path_of(file))
        if damaged := self.unsound(missing):
            raise DeviceError(
                f"{self._shell.transport.name}: {damaged[0].name} arrived damaged. "
                "Check the cable and the phone's storage."
            )

    def unsound(self, files: Collection[File]) -> list[File]:
        """Hash `files` on the phone. Trusts the sound, removes the damaged, returns the absent."""
        if not files:
            return []
        paths = " ".join(f"$FARM/files/{file.sha256}" for file in files)
        work_s = sum(file.size for file in files) / _HASHED_BYTES_PER_S
        stamped, hashed = self._shell.ask(f"examine {self._algorithm}sum {paths}", work_s)
        stamps = parse_stamps(stamped)
        digests = {name: digest for digest, name in re.findall(r"(\w+) +\S+/(\w+)", hashed)}
        for file in files:
            self.stamps.pop(file.sha256, None)
            if file.sha256 in digests and digests[file.sha256] == self._digest(file):
                self.stamps[file.sha256] = stamps.get(file.sha256, "")
        self._evict(stamps.keys() - self.stamps.keys())
        return [file for file in files if file.sha256 not in self.stamps]

    def _digest(self, file: File) -> str:
        if self._algorithm == "sha256":
            return file.sha256
        with file.path.open("rb") as stream:
            return hashlib.file_digest(stream, self._algorithm).hexdigest()

    def _chunks(self, file: File) -> Iterator[bytes]:
        digest = hashlib.sha256()
        try:
            with file.path.open("rb") as stream:
                while chunk := stream.read(CHUNK_BYTES):
                    digest.update(chunk)
                    yield chunk
                    self._on_push(len(chunk))
        except OSError:
            raise changed(file) from None
        if digest.hexdigest() != file.sha256:
            raise changed(file)

    def _make_room(self, size: int, keep: Collection[str]) -> None:
        """Evict the least recently used files until `size` more bytes fit. Raises DeviceFull."""
        (space,) = self._shell.ask("space")
        if not re.fullmatch(r"\d+ \d+ [1-9]\d*", space):
            return
        block, free_blocks, blocks = map(int, space.split())
        free = free_blocks * block
        headroom = min(_HEADROOM_SHARE * blocks * block, _MOST_HEADROOM_BYTES)
        if free >= size + headroom:
            return
        (listing,) = self._shell.ask("cd $FARM/files && ls | xargs stat -c '%y|%s|%n'; cd /")
        rows = sorted(re.findall(r"(?m)^(.*)\|(\d+)\|([0-9a-f]{64})$", listing))
        spare = [(name, int(length)) for _, length, name in rows if name not in keep]
        if (available := free + sum(length for _, length in spare)) < size:
            raise DeviceFull(
                f"{self._shell.transport.name}: /data/local/tmp has {available / 1e6:.1f} MB free "
                f"without our older files; the case needs {size / 1e6:.1f} MB. "
                "Free some space and retry."
            )
        evicted = []
        for name, length in spare:
            if free >= size + headroom:
                break
            evicted.append(name)
            free += length
        self._evict(evicted)

    def evict_all(self, keep: Collection[str]) -> None:
        """For a launch that found the disk full, and may need any amount."""
        (listing,) = self._shell.ask("rm -rf $FARM/kept/*; ls $FARM/files")
        self._evict([name for name in re.findall(r"[0-9a-f]{64}", listing) if name not in keep])

    def _evict(self, names: Collection[str]) -> None:
        for name in names:
            self.stamps.pop(name, None)
        if names:
            self._shell.ask(f"cd $FARM/files && rm -rf {' '.join(names)}; cd /", work_s=len(names))

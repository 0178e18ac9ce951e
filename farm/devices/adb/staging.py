"""The files that we keep on a phone, each named by its SHA-256."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from posixpath import dirname

from farm.devices.adb.server import CHUNK_BYTES
from farm.devices.adb.shell import Shell
from farm.devices.processes import changed
from farm.records.errors import DeviceError, DeviceFull
from farm.records.files import File, chunks_of

_HASHED_BYTES_PER_S = 5e6  # at least, on the slowest phone
_SMALL_BYTES = 1 << 20  # so little is pushed without first asking whether it fits
_HEADROOM_SHARE, _MOST_HEADROOM_BYTES = 0.05, 500e6  # left free for outputs, and for Android
_EXAMINED = re.compile(r"(?m)^(\w*)\|(.*)\|.*/(\w+)$")


class Damaged(DeviceError):
    """One of our files was not what it should be, so a launch says nothing of the model."""


def parse_stamps(text: str) -> dict[str, str]:
    """Each file's stamp, which any write changes, by the file's name."""
    rows = (line.partition("|") for line in text.split("\n"))
    return {path.rpartition("/")[2]: stamp for stamp, _, path in rows if path}


def free_and_total_bytes(shell: Shell) -> tuple[int, int] | None:
    found = re.fullmatch(r"(\d+) ([1-9]\d*)", shell.ask("tool space $FARM")[0])
    return (int(found[1]), int(found[2])) if found else None


class Staging:
    """Pushes files. One is trusted once it is hashed on the phone, and until its stamp changes."""

    def __init__(self, shell: Shell, on_push: Callable[[int], None]) -> None:
        self._shell, self._on_push = shell, on_push
        self.stamps: dict[str, str] = {}  # of the trusted files, by hash
        shell.send(then="[ -d $FARM/files -a -d $FARM/kept ] || mkdir -p $FARM/files $FARM/kept")

    def stage(self, files: Iterable[File]) -> None:
        wanted = {file.sha256: file for file in files}
        missing = self.unsound([file for file in wanted.values() if file.sha256 not in self.stamps])
        if not missing:
            return
        if (size := sum(file.size for file in missing)) > _SMALL_BYTES:
            self._make_room(size, keep=wanted)
        for file in missing:
            try:
                self._push(file)
            except DeviceFull:
                self._make_room(file.size, keep=wanted)
                self._push(file)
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
        listing, code = self._shell.ask(
            f"beat; tool examine {paths} && mark && echo 0 || mark", work_s
        )
        if code != "0":
            raise Damaged(f"{self._shell.transport.name}: our runner was removed or damaged.")
        found = {name: (sha256, stamp) for sha256, stamp, name in _EXAMINED.findall(listing)}
        for file in files:
            self.stamps.pop(file.sha256, None)
        self.stamps |= {name: stamp for name, (sha256, stamp) in found.items() if sha256 == name}
        self._evict(found.keys() - self.stamps.keys())
        return [file for file in files if file.sha256 not in self.stamps]

    def _push(self, file: File) -> None:
        self._shell.transport.push(self._chunks(file), f"{self._shell.home}/files/{file.sha256}")

    def _chunks(self, file: File) -> Iterator[bytes]:
        digest = hashlib.sha256()
        try:
            title = f"Pushing {file.name} to {self._shell.transport.name}"
            for chunk in chunks_of(file.path, title, CHUNK_BYTES):
                digest.update(chunk)
                yield chunk
                self._on_push(len(chunk))
        except OSError:
            raise changed(file) from None
        if digest.hexdigest() != file.sha256:
            raise changed(file)

    def _make_room(self, size: int, keep: Collection[str]) -> None:
        """Evict the least recently used files until `size` more bytes fit. Raises DeviceFull."""
        if not (space := free_and_total_bytes(self._shell)):
            return
        free, total = space
        headroom = min(_HEADROOM_SHARE * total, _MOST_HEADROOM_BYTES)
        if free >= size + headroom:
            return
        spare = [(name, length) for name, length in self._listed() if name not in keep]
        if (available := free + sum(length for _, length in spare)) < size:
            raise DeviceFull(
                f"{self._shell.transport.name}: {dirname(self._shell.home)} has "
                f"{available / 1e6:.1f} MB free without our older files; the case needs "
                f"{size / 1e6:.1f} MB. Free some space and retry."
            )
        evicted = []
        for name, length in spare:
            if free >= size + headroom:
                break
            evicted.append(name)
            free += length
        self._evict(evicted)

    def evict_all(self, keep: Collection[str]) -> None:
        """Make all the room possible, for a launch that found the disk full."""
        self._shell.ask("rm -rf $FARM/kept/*")
        self._evict([name for name, _ in self._listed() if name not in keep])

    def _listed(self) -> list[tuple[str, int]]:
        """The name and size of each staged file, the least recently used first."""
        (listing,) = self._shell.ask("tool list $FARM/files")
        rows = re.findall(r"(?m)^(\d+) (\d+) ([0-9a-f]{64})$", listing)
        return [(name, int(size)) for _, size, name in sorted(rows, key=lambda row: int(row[0]))]

    def _evict(self, names: Collection[str]) -> None:
        for name in names:
            self.stamps.pop(name, None)
        if names:
            self._shell.ask(f"cd $FARM/files && rm -rf {' '.join(names)}; cd /", work_s=len(names))

"""Downloads from a Maven repository: verified, cached, and quick to give up."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from farm.records.errors import UsageError
from farm.records.files import cache_dir, write_atomically

CONNECT_TIMEOUT_S = 4
READ_TIMEOUT_S = 30
_CHUNK_BYTES = 1 << 16
# Every artifact has a SHA-1 beside it, and newer ones have a SHA-256 too.
_ALGORITHMS = ("sha256", "sha1")


@dataclass(frozen=True)
class Artifact:
    repository: str
    group: str
    name: str
    version: str

    @property
    def file_name(self) -> str:
        return f"{self.name}-{self.version}.aar"

    def url(self, mirror: str | None) -> str:
        root = (mirror or self.repository).rstrip("/")
        return "/".join((root, *self.group.split("."), self.name, self.version, self.file_name))


class _Failed(Exception):
    """Why a download failed, as a clause."""


class _Absent(_Failed):
    """The server answers, and does not have the file."""


def fetch(artifact: Artifact, mirror: str | None) -> Path:
    """The archive in the cache. One that is already there, by hand too, needs no network."""
    path = cache_dir("runtimes") / artifact.file_name
    url = artifact.url(mirror or os.environ.get("FARM_MAVEN_MIRROR"))
    with FileLock(path.with_name(f".{path.name}.lock")):
        try:
            if not path.exists():
                write_atomically(path, _verified(url))
        except _Absent as failure:
            raise UsageError(
                f"Cannot download {artifact.file_name}: {failure}. Check the version, or set "
                "FARM_MAVEN_MIRROR to a repository that has it."
            ) from None
        except _Failed as failure:
            without_password = re.sub(r"(?<=//)[^/]*@", "", url)
            raise UsageError(
                f"Cannot download {artifact.file_name}: {failure}. Fetch {without_password} "
                f"yourself and save it as {path}, or set FARM_MAVEN_MIRROR to a mirror."
            ) from None
    return path


def _verified(url: str) -> Iterator[bytes]:
    """The file's bytes. Raises after the last of them if they are not the published ones."""
    algorithm, published = _checksum(url)
    digest = hashlib.new(algorithm)
    for chunk in _download(url):
        digest.update(chunk)
        yield chunk
    if digest.hexdigest() != published:
        raise _Failed(
            f"its {algorithm} checksum is {digest.hexdigest()} where the repository gives "
            f"{published}, so it was cut off or altered, and is discarded"
        )


def _checksum(url: str) -> tuple[str, str]:
    absent = 0
    for algorithm in _ALGORITHMS:
        try:
            text = next(_download(f"{url}.{algorithm}"), b"")
        except _Absent:
            absent += 1
            continue
        # Some tools write the file's name after the digest.
        if digest := re.match(rb"\s*([0-9a-f]{40,64})\b", text.lower()):
            return algorithm, digest[1].decode()
    if absent == len(_ALGORITHMS):
        raise _Absent("the repository has no such version, or no checksum for it")
    raise _Failed("the repository's checksum for it cannot be read")


def _download(url: str) -> Iterator[bytes]:
    import requests  # a tenth of a second that a run with a cached runtime need not spend

    try:
        timeout = (CONNECT_TIMEOUT_S, READ_TIMEOUT_S)
        with requests.get(url, stream=True, timeout=timeout) as response:
            if not response.ok:
                failure = _Absent if response.status_code == 404 else _Failed
                raise failure(f"the server answers {response.status_code} {response.reason}")
            yield from response.iter_content(_CHUNK_BYTES)
    except requests.exceptions.ChunkedEncodingError as error:
        raise _Failed("the download was cut off") from error
    except requests.exceptions.SSLError as error:
        raise _Failed("the server's certificate is not trusted (see REQUESTS_CA_BUNDLE)") from error
    except (requests.ConnectionError, requests.Timeout) as error:
        raise _Failed("the server cannot be reached, so this machine may be offline") from error
    except ValueError as error:
        raise _Failed("the mirror is not an http or https address") from error
    except requests.RequestException as error:
        raise _Failed(f"the server's answer is unusable ({type(error).__name__})") from error

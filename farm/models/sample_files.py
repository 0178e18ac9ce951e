"""Which files hold samples, going by their names. The command line imports this at start-up."""

from pathlib import Path, PurePath

from farm.records.errors import UsageError

PICTURES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm"),
    *(".pbm", ".pnm", ".pfm", ".avif", ".jp2", ".tga", ".ico", ".heic", ".heif"),
)
SOUNDS = (".wav", ".wave", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff", ".au", ".caf", ".m4a")
ARRAYS = (".npy", ".npz")
RAW = (".bin", ".raw", ".dat", ".pcm")
_LEFT_BY_WINDOWS = ("thumbs.db", "desktop.ini")


def describes_itself(name: str) -> bool:
    """Whether the name is that of a picture, a sound or a numpy array."""
    return PurePath(name).suffix.lower() in (*PICTURES, *SOUNDS, *ARRAYS)


def at(path: Path) -> list[Path]:
    """A file itself, or the samples in a folder and its subfolders, sorted by path.

    Beside pictures, sounds, arrays or raw tensors, other files are taken for notes and labels.
    """
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if not file.is_dir()
        and file.name.lower() not in _LEFT_BY_WINDOWS
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not files:
        raise UsageError(f"the folder {path} has no files. Put the samples into it.")
    samples = [file for file in files if describes_itself(file.name) or file.suffix.lower() in RAW]
    return samples or files

"""Zip archives in memory, which hold many small files as one."""

import io
import zipfile

Files = dict[str, bytes]
"""The content of some files, by their relative paths."""


def zipped(files: Files) -> bytes:
    """Return an archive of `files`. The same files always give the same bytes."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, member in files.items():
            entry = zipfile.ZipInfo(name)  # which has a fixed date
            entry.external_attr = 0o100644 << 16  # an ordinary file that others may read
            is_packed = name.endswith((".pdf", ".png", ".root", ".zip"))
            archive.writestr(entry, member, zipfile.ZIP_DEFLATED * (not is_packed), 1)
    return content.getvalue()


def unzipped(content: bytes) -> Files:
    """Return the files in the content of an archive."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}

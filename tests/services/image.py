"""An ext4 file system in an image file, which can lose power. Needs root."""

import fcntl
import os
import struct
import subprocess
from pathlib import Path
from typing import Self

FS_IOC_SHUTDOWN = 0x8004587D
NO_LOG_FLUSH = 2


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


class Image:
    """Is mounted on `folder` inside a `with`."""

    def __init__(self, folder: Path, size: int = 4 << 30) -> None:
        self._folder = folder
        self._file = folder.with_suffix(".img")
        folder.mkdir(parents=True)
        with self._file.open("xb") as file:
            file.truncate(size)
        run("mkfs.ext4", "-q", self._file)

    def __enter__(self) -> Self:
        self._device = run("losetup", "--find", "--show", self._file)
        try:
            run("mount", self._device, self._folder)
        except BaseException:
            run("losetup", "--detach", self._device)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            run("umount", "--lazy", self._folder)
        finally:
            run("losetup", "--detach", self._device)
            self._file.unlink()

    def cut_power(self) -> None:
        root = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            # On any other file system the call would take a real disk away. So the proof is about
            # the very descriptor that gets the call, and is no `assert`, which can be turned off.
            found = os.fstat(root).st_dev
            if found != os.stat(self._device).st_rdev or found == self._folder.parent.stat().st_dev:
                raise RuntimeError(f"{self._folder} is not the mount of {self._device}")
            fcntl.ioctl(root, FS_IOC_SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))
        finally:
            os.close(root)

    def remount(self) -> None:
        """Replays the journal. Nothing in the file system may be open."""
        run("umount", self._folder)
        run("mount", self._device, self._folder)

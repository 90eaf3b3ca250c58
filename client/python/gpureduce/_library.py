"""Finds the compiled parts of the package. Importing this makes `_native` importable."""

import ctypes
import os
import sys
from pathlib import Path

SO_VERSION = 0
_PACKAGE = Path(__file__).absolute().parent
_PACKAGE_FOLDERS = tuple(sys.modules["gpureduce"].__path__)  # An editable install has two.
_EXTENSION = "_native.abi3.so"


def _folders() -> list[Path]:
    """The wheel's libraries, and then those of the named build or of the checkout's own."""
    folders = [Path(folder, "lib").absolute() for folder in _PACKAGE_FOLDERS]
    if programs := os.environ.get("GPUREDUCE_BIN"):
        folders.append(Path(programs).absolute().parent / "lib")
    if (_PACKAGE.parent / "native").is_dir():
        folders.append(_PACKAGE.parents[2] / "build/lib")
    return folders


def _named_folder() -> list[Path]:
    named = os.environ.get("GPUREDUCE_LIBRARY_DIR")
    return [Path(named).absolute()] if named else []


def load(name: str, advice: str) -> ctypes.CDLL:
    """Loads a C library. A folder that the user names is final, and the system's comes last."""
    file = f"{name}.so.{SO_VERSION}"
    found = _named_folder() or [folder for folder in _folders() if (folder / file).exists()]
    try:
        return ctypes.CDLL(str(found[0] / file) if found else file)
    except OSError as error:
        raise ImportError(
            f"{error}. {advice}, or set GPUREDUCE_LIBRARY_DIR to the folder that holds {name}."
        ) from None


def program(name: str) -> str:
    """The program that was built with the library, or else the one on PATH."""
    folders = [folder.parent / "bin" for folder in (_library_folder, *_folders())]
    if programs := os.environ.get("GPUREDUCE_BIN"):
        folders.insert(0, Path(programs).absolute())
    return next((str(folder / name) for folder in folders if (folder / name).exists()), name)


def _folder_of(library: ctypes.CDLL) -> Path:
    """Where libgpureduce was loaded from, which may have been the choice of the system's loader."""
    info = (ctypes.c_char_p * 4)()  # A Dl_info, which starts with the path.
    ctypes.CDLL(None).dladdr(library.gpureduce_version, info)
    return Path(os.fsdecode(info[0] or b"")).absolute().parent


def _find_extension() -> Path:
    """It lies beside the library, or in a folder of its own once CMake has installed both."""
    folders = list(dict.fromkeys([_library_folder, _library_folder / "gpureduce", *_folders()]))
    for folder in folders:
        if (folder / _EXTENSION).exists():
            return folder
    raise ImportError(
        f"{_EXTENSION} is in none of {', '.join(map(str, folders))}. Install gpureduce with pip, or"
        " set GPUREDUCE_LIBRARY_DIR to the lib folder of a build that found Python's headers."
    )


# The extension links to this library by name, and so gets the one that is loaded already.
_library_folder = _folder_of(load("libgpureduce", "Install gpureduce with pip"))
_extension_folder = _find_extension()
sys.modules["gpureduce"].__path__.append(str(_extension_folder))

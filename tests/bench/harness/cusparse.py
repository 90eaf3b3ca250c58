"""cuSPARSE's CSR SpMM as a peer, with each of its algorithms. Building the matrix is not timed."""

import ctypes
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from .device import Array, Device, Dtype, native
from .settings import BenchError, SkippedError

ALGORITHMS = {"default": 0, "ALG1": 4, "ALG2": 6, "ALG3": 12}
INDEX_32I, BASE_ZERO, REAL_32F, ORDER_ROW, NON_TRANSPOSE = 2, 0, 0, 2, 0
NAME = "libcusparse.so.12"


def load() -> ctypes.CDLL:
    """The copy that the loader finds, else the toolkit's, else that of PyTorch's wheels."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64", NAME)
    wheels = (found for folder in sys.path for found in Path(folder).glob(f"nvidia/*/lib/{NAME}"))
    for path in (NAME, toolkit, *wheels):
        try:
            return ctypes.CDLL(str(path))
        except OSError:
            continue
    raise SkippedError(f"{NAME} was not found")


class Cusparse:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.library = load()
        self.handle = self.create("Create")
        self.call("SetStream", self.handle, device.stream)
        version = ctypes.c_int()
        self.call("GetVersion", self.handle, ctypes.byref(version))
        number = version.value
        device.versions["cuSPARSE"] = f"{number // 1000}.{number // 100 % 10}.{number % 100}"

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, f"cusparse{name}")(*map(native, arguments)):
            raise BenchError(f"cusparse{name} gave status {status}")

    def create(self, name: str, *arguments: object) -> ctypes.c_void_p:
        made = ctypes.c_void_p()
        self.call(name, ctypes.byref(made), *arguments)
        return made

    def adjacency(self, index: Array, gather: Array, rows: int) -> tuple[Array, Array, Array]:
        """Row offsets, columns in rising order within each row, and ones."""
        targets = self.device.download(index).astype(np.int64)
        edges = np.sort(targets << 32 | self.device.download(gather))
        offsets = np.concatenate([[0], np.cumsum(np.bincount(targets, minlength=rows))])
        return (
            self.device.upload("csr offsets", Dtype.I32, offsets),
            self.device.upload("csr columns", Dtype.I32, edges & 0xFFFFFFFF),
            self.device.upload("csr values", Dtype.F32, np.ones(len(edges), np.float32)),
        )

    def bind(
        self, algorithm: int, csr: tuple[Array, Array, Array], x: Array, out: Array
    ) -> Callable[[], None]:
        types = (INDEX_32I, INDEX_32I, BASE_ZERO, REAL_32F)
        matrix = self.create("CreateCsr", out.rows, x.rows, csr[1].rows, *csr, *types)
        dense_x, dense_out = (
            self.create("CreateDnMat", a.rows, a.cols, a.cols, a, REAL_32F, ORDER_ROW)
            for a in (x, out)
        )
        one, zero = (ctypes.byref(ctypes.c_float(value)) for value in (1, 0))
        product = (self.handle, NON_TRANSPOSE, NON_TRANSPOSE, one, matrix, dense_x, zero, dense_out)
        size = ctypes.c_uint64()
        self.call("SpMM_bufferSize", *product, REAL_32F, algorithm, ctypes.byref(size))
        scratch = self.device.memory(f"spmm {algorithm}", size.value)
        self.call("SpMM_preprocess", *product, REAL_32F, algorithm, scratch)
        return lambda: self.call("SpMM", *product, REAL_32F, algorithm, scratch)

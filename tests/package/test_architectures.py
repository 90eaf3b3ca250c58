"""The GPU architectures that a build chooses, given stand-ins for nvcc and nvidia-smi."""

import os
import subprocess

import pytest
from daemons import ROOT

CUDA_12_5 = "50 52 60 70 75 80 86 87 89 90"
CUDA_13 = "75 80 86 87 88 89 90 100 110 103 120 121"
NO_DRIVER = "echo 'cannot reach driver 580.9'; exit 9"


@pytest.mark.parametrize(
    ("known", "nvidia_smi", "package", "expected"),
    [
        (CUDA_13, "echo 8.9", True, "75-real;80-real;86-real;90;100-real;120-real"),
        (CUDA_12_5, NO_DRIVER, True, "75-real;80-real;86-real;90"),
        (CUDA_13, "echo 8.9", False, "89"),
        (CUDA_13, "echo 12.0; echo 8.6; echo 12.0", False, "86;120"),
        (CUDA_12_5, "echo 12.0", False, "90-virtual"),
        (CUDA_12_5, "echo 6.0; echo 7.5", False, "75"),
        (CUDA_13, "echo '[N/A]'", False, "75-virtual;90"),
        (CUDA_13, NO_DRIVER, False, "75-virtual;90"),
    ],
)
def test_the_default_architectures(tmp_path, known, nvidia_smi, package, expected):
    for name, body in [("nvcc", f"printf 'sm_%s\\n' {known}"), ("nvidia-smi", nvidia_smi)]:
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    script = tmp_path / "choose.cmake"
    script.write_text(f"""cmake_minimum_required(VERSION 3.22)
        include("{ROOT}/cmake/CudaArchitectures.cmake")
        gpureduce_default_architectures(chosen nvcc {package})
        message("${{chosen}}")""")
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["cmake", "-P", script], env=environment, check=True, capture_output=True, text=True
    )
    assert done.stderr.strip() == expected

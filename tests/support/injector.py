"""Controls which call of gpureduced-faulty fails. tests/faults/inject.h explains the fields."""

import ctypes
import mmap
import os

ALLOCATION, SYSTEM_CALL, BACKEND_CALL = range(3)
TRIGGER_ROWS = 1000003  # a job whose x has this many rows meets the device fault


class Injector(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_int),
        ("function", ctypes.c_char * 32),
        ("passed", ctypes.c_char * 1024),
        ("countdown", ctypes.c_long),
        ("lasting", ctypes.c_bool),
        ("kills", ctypes.c_bool),
        ("failures", ctypes.c_long),
        ("device_fault", ctypes.c_int),
        ("held", ctypes.c_long * 3),
        ("first_failed", ctypes.c_char * 32),
    )
    fd: int

    @classmethod
    def shared(cls) -> "Injector":
        fd = os.memfd_create("injector")
        os.ftruncate(fd, ctypes.sizeof(cls))
        injector = cls.from_buffer(mmap.mmap(fd, 0))
        injector.fd = fd
        return injector

    def arm(self, kind: int, nth: int, *, kills: bool = False, passed: str = "") -> None:
        """The calls of the functions in `passed` do not count."""
        self.failures, self.kind, self.kills = 0, kind, kills
        self.passed = f" {passed} ".encode()
        self.countdown = nth

    def disarm(self) -> bool:
        """Tells whether a call was made to fail."""
        self.countdown = 0
        return self.failures > 0

"""Scatter, reduce and scan on NumPy arrays, through the gpureduce daemon.

`gpureduce.torch` runs the same kernels on CUDA tensors, in this process.
"""

from ._arrays import DeviceArray, Plan, bfloat16
from ._client import Client, Entry, Info, Stat
from ._jobs import Job, Pending, Prepared
from .errors import (
    BadData,
    Cancelled,
    Denied,
    DeviceFault,
    Disconnected,
    Error,
    Fault,
    Invalid,
    Limit,
    NoMemory,
    NotFound,
    OutcomeUnknown,
    Restarted,
    Stale,
    Timeout,
    Unreachable,
    Unsupported,
)

__all__ = [
    "BadData",
    "Cancelled",
    "Client",
    "Denied",
    "DeviceArray",
    "DeviceFault",
    "Disconnected",
    "Entry",
    "Error",
    "Fault",
    "Info",
    "Invalid",
    "Job",
    "Limit",
    "NoMemory",
    "NotFound",
    "OutcomeUnknown",
    "Pending",
    "Plan",
    "Prepared",
    "Restarted",
    "Stale",
    "Stat",
    "Timeout",
    "Unreachable",
    "Unsupported",
    "bfloat16",
]

"""Scatter, reduce and scan on NumPy arrays, through the gpureduce daemon.

`gpureduce.torch` runs the same kernels on any tensors, in this process, and `gpureduce.dask`
runs them on Dask arrays.
"""

from . import _library  # noqa: F401 (the imports below need what it finds)
from ._arrays import DeviceArray, Plan
from ._async_client import AsyncClient, AsyncJob, AsyncPrepared
from ._client import Client
from ._descriptions import Entry, Info, Stat
from ._inputs import bfloat16
from ._jobs import Job, Prepared
from ._native import Pending
from ._private import private
from ._tables import AsyncTable, Table
from .errors import (
    BadData,
    Cancelled,
    Damaged,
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
    "AsyncClient",
    "AsyncJob",
    "AsyncPrepared",
    "AsyncTable",
    "BadData",
    "Cancelled",
    "Client",
    "Damaged",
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
    "Table",
    "Timeout",
    "Unreachable",
    "Unsupported",
    "bfloat16",
    "private",
]

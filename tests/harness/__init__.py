"""What the live and guest tests share. docs/testing.md shows how to use it."""
from .cgroups import Cgroup, Cgroups, require_root
from .guest import Guest, boot, on_each_kernel, on_kernels
from .kernels import Kernel, kernels, selected
from .paths import BINARY, BUILD, FULL, LOAD, ROOT, SHELL_LIBRARY
from .programs import (Load, Process, Result, Tracer, blame_ns, load_arguments, run, tolerance_ns,
                       workload)

__all__ = ["BINARY", "BUILD", "FULL", "LOAD", "ROOT", "SHELL_LIBRARY", "Cgroup", "Cgroups",
           "Guest", "Kernel", "Load", "Process", "Result", "Tracer", "blame_ns", "boot", "kernels",
           "load_arguments", "on_each_kernel", "on_kernels", "require_root", "run", "selected",
           "tolerance_ns", "workload"]

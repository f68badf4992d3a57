"""Importing this has the rewriter see every trace."""

from .._runtime.tf_private import on_each_trace
from .rewrite import rewrite

# The hook is private. Without it, the pass still fuses on a CPU.
is_installed = on_each_trace(rewrite)

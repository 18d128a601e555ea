"""The program that `cache.py` runs. A model's first photo waits for it, so it is tuned to start."""

import gc
import sys
from types import ModuleType

from confabn.engines.child_process import run_child_main
from confabn.system.memory import tune_allocator

if __name__ == "__main__":
    gc.disable()  # The process ends in seconds.
    tune_allocator()
    # A third of `import torch` registers shape functions for the meta device, which is never used.
    sys.modules["torch._meta_registrations"] = ModuleType("torch._meta_registrations")

    import torch

    from confabn.engines.openvino.conversion import compile_and_export

    torch.set_num_threads(1)  # Freezing runs many small operations, between which threads spin.
    run_child_main(compile_and_export)

"""The self-test's kernels as plug-ins for a PyTorch spec."""

from types import ModuleType

from opconform.impls import selftest


def build(name: str) -> ModuleType:
    """Beside a PyTorch spec, a kernel that wants NumPy arrays has to say so."""
    plugin = ModuleType(name)
    vars(plugin).update({"ARRAYS": "numpy"} | vars(selftest.build(name)))
    return plugin

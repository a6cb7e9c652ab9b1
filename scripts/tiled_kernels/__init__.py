"""The self-test's tiled kernels, judged from PyTorch references and by the usual checks."""

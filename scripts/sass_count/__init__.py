"""The parts of scripts/cuda-sass."""

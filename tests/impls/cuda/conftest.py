import os

# Numba chooses its simulator on import, so test_commands.py runs this folder in its own process.
collect_ignore = [] if os.environ.get("NUMBA_ENABLE_CUDASIM") == "1" else ["simulated"]

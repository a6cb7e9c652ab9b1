"""How a call's time-out stretches."""

# What a call may take for each element, beyond --timeout. It covers making and packing tensors.
SECONDS_PER_ELEMENT = 2e-7
# Compiling restarts the clock, up to this many time-outs in all.
COMPILING_TIMEOUTS = 10

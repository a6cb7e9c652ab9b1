"""Which calls are valid, learnt from one example by running the reference."""

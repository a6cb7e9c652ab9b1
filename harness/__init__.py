"""Cases, checks, workers and the command line."""

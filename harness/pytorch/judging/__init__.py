"""From a reference and a kernel to results: judging cases, shrinking, storing and replaying."""

"""A run: scheduling the cases, supervising the processes, and tallying the verdicts."""

"""The checks. Each is written once, and applies to every operator."""

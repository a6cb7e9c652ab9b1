"""What the parts of the harness pass to each other: cases, messages and operators."""

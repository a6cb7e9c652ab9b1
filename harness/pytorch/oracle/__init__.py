"""What a PyTorch reference expects of one call, and how far from it a kernel may be."""

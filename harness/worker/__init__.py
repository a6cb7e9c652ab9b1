"""The process that imports a plug-in and calls it. It makes no verdicts."""

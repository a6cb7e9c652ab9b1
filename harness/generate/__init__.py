"""The calls that a plug-in is judged on, derived from declarations alone."""

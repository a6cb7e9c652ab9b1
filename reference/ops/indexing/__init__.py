"""Operators that read or add at positions which another tensor gives."""

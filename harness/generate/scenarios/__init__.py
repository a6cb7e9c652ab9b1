"""Named scenarios. Every case comes from one, whose sentence says what fault it exposes."""

SENTENCES: dict[str, str] = {}

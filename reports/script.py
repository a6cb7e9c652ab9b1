"""A failure as a Python script, which has it judged again by the code that found it.

What comes from the failure is written only as literals and comments, so no text becomes code.
"""

import hashlib
from dataclasses import replace

from . import terminal
from .results import Failure
from .storage import dumps

_DOCSTRING = '''"""Reproduce one failure that opconform found:  python THIS_FILE [PLUGIN] [--here]

Exits 1 while the fault remains, 0 once it is gone, and 2 if the case cannot be judged.
"""'''
_ENDING = """if __name__ == "__main__":
    try:
        from opconform.harness import reproduce
    except ImportError as error:
        print(f"This script needs opconform: {error}.")
        raise SystemExit(2) from error
    reproduce(FAILURE, __file__)
"""


def render(failure: Failure) -> str:
    failure = replace(failure, replay="")
    said = "\n".join(f"# {line}" for line in terminal.failure(failure, color=False).split("\n"))
    # JSON escapes every control character and all but ASCII, so only quotes could end the literal.
    record = dumps(failure).replace("'", "\\u0027")
    body = "\n\n".join([_DOCSTRING, said, f"FAILURE = r'''{record}'''", _ENDING])
    return body + _seal(body.encode(), failure.id)


def is_untouched(content: bytes, id: str) -> bool:
    """Whether this is a failure's script just as some version of opconform wrote it."""
    body = content[: -len(_seal(b"", id))]
    return content == body + _seal(body, id).encode()


def _seal(body: bytes, id: str) -> str:
    digest = hashlib.sha256(id.encode() + body).hexdigest()[:16]
    return f"\n# A later run replaces this file, or removes it unless it was edited ({digest}).\n"

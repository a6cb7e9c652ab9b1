"""Judging one kernel against one reference, in each dtype."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..cases.draft import Draft
from ..choices import Choices
from ..kernels.candidate import Candidate
from .session import Session
from .study import Study


def sessions(
    study: Study, candidate: Candidate, choices: Choices, stored: Sequence[Draft] = (), **how: Any
) -> list[Session]:
    """`how` are further fields of each session."""
    names = choices.dtypes or candidate.claims.dtypes
    own = [each.dtype for each in study.reference.examples]
    watching: Callable[..., Any] = how.pop("watching", lambda _, order: candidate.call(order))
    found: list[Session] = []
    for dtype in dict.fromkeys([getattr(torch, name) for name in names] or own):
        found.append(session := Session(study, candidate, dtype, choices, watching, stored, **how))
        session.run()
        if session.is_stopped:
            break
    return found

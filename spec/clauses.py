"""The sentences of a specification, and the errors raised for calls that it refuses."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Literal, get_args

Level = Literal["core", "convention", "robust"]
Check = Literal["values", "gradients", "shapes", "errors", "memory"]
LEVELS: tuple[Level, ...] = get_args(Level)
CHECKS: tuple[Check, ...] = get_args(Check)


class SpecError(Exception):
    """A mistake in an operator's declaration or formula: its author's, and never a kernel's."""


@dataclass(frozen=True)
class Clause:
    """One sentence that a verdict can cite.

    A clause governs the whole of each call for which `when` holds; `when` names the inputs (it
    gets their shapes) and attributes that it needs. Without `when`, it governs the elements that
    the formula cites it for, and with `kinks` those where reverse mode met a kink.

    An `optional` clause is a feature that a kernel may refuse by raising, but must get right if it
    returns.
    """

    name: str
    level: Level
    sentence: str
    _: KW_ONLY
    checks: tuple[Check, ...] = ("values", "gradients")
    when: Callable[..., object] | None = None
    kinks: bool = False
    dtypes: tuple[str, ...] | None = None
    optional: bool = False

    def __post_init__(self) -> None:
        if self.level not in LEVELS:
            raise SpecError(f"clause {self.name!r} has level {self.level!r}; use one of {LEVELS}")
        if not self.checks or not set(self.checks) <= set(CHECKS):
            raise SpecError(f"clause {self.name!r} has checks {self.checks!r}; use {CHECKS}")


@dataclass(frozen=True)
class Refusal:
    """A kind of invalid call. Calling it with the template's values gives the error to raise.

    With `level` None the call is unspecified: our kernels refuse it and others need only survive
    it. With `verbatim`, other kernels are asked for `message` too, at level convention.
    """

    name: str
    level: Level | None
    sentence: str
    message: str
    _: KW_ONLY
    verbatim: bool = False
    hint: str = ""

    def __call__(self, **values: object) -> "InvalidCallError":
        shown = {
            name: _bracketed(value) if isinstance(value, tuple) else value
            for name, value in values.items()
        }
        return InvalidCallError(self, self.message.format(**shown), self.hint.format(**shown))


class InvalidCallError(ValueError):
    """A call that the specification refuses."""

    def __init__(self, refusal: Refusal, sentence: str, hint: str = "") -> None:
        super().__init__(f"{sentence}\n[Hint: {hint}]" if hint else sentence)
        self.refusal = refusal
        self.sentence = sentence
        self.hint = hint

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.refusal, self.sentence, self.hint)


def _bracketed(shape: tuple[object, ...]) -> str:
    return "[" + ", ".join(map(str, shape)) + "]"

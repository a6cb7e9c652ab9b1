"""Known failures: a TOML file of clauses that are expected to fail, each with its reason."""

import json
import re
import reprlib
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from ...reports.results import Failure, Results, Row, Symptom
from ...reports.schema import decode, encode
from ...reports.storage import case_problems
from ...spec.dtypes import FORMATS
from ..checks.subject import Subject
from ..checks.trial import Trial
from ..model.errors import UsageError, nearest
from .replay import Stored, replay, restore, unnamed

FORMAT = 2  # Format 1 has no symptoms.

_KEYS = ("clause", "dtype", "impl", "symptom", "reason", "witness")

_HEADER = re.compile(r"\s*\[\[\s*[\"']?known[\"']?\s*\]\]", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    """No `dtype` or `impl` means every one. `place` is its file and line."""

    clause: str
    reason: str
    dtype: str | None = None
    impl: str | None = None
    witness: Stored | None = None
    place: str = ""
    symptoms: tuple[str, ...] = ()

    def excuses(self, symptom: str) -> bool:
        if self.symptoms:
            return symptom in self.symptoms
        # The clause `survives` can break in no other way, so there the entry must mean these.
        return symptom not in ("crash", "timeout") or self.clause.endswith(".survives")

    def covers(self, impl: str, clause: str, dtype: str) -> bool:
        same_impl = self.impl is None or self.impl.lower() == impl.lower()
        return same_impl and self.clause == clause and self.dtype in (None, dtype)


@dataclass(frozen=True)
class Known:
    entries: tuple[Entry, ...] = ()

    def entry_for(
        self, impl: str, clause: str, dtype: str, symptom: str | None = None
    ) -> Entry | None:
        """The first entry for this row; with a symptom, the first that excuses it."""
        own = (each for each in self.entries if each.covers(impl, clause, dtype))
        return next((each for each in own if symptom is None or each.excuses(symptom)), None)

    def trials(self, subject: Subject, dtype: str) -> list[Trial]:
        """The witnesses to add to a run, so that a fault which only they show is still seen."""
        name, op = subject.worker.load.source.name, subject.op.name
        trials = [
            _restored(entry, subject)
            for entry in self.entries
            if entry.witness
            and entry.witness.dtype == dtype
            and entry.clause.startswith(f"{op}.")
            and entry.covers(name, entry.clause, dtype)
        ]
        return [trial for trial in trials if not unnamed(subject, trial)]

    def applied(self, rows: list[Row], failures: list[Failure]) -> tuple[list[Row], list[Failure]]:
        """The rows and failures, with those that an entry excuses marked as known."""
        reasons = {
            each.id: entry.reason
            for each in failures
            if (entry := self.entry_for(each.impl, each.clause, each.dtype, each.symptom))
        }
        return (
            [
                replace(row, status="known", note=reasons[row.failure])
                if row.failure in reasons
                else row
                for row in rows
            ],
            [replace(each, status="known") if each.id in reasons else each for each in failures],
        )

    def unexcused(self, failures: Sequence[Failure]) -> list[str]:
        """What to add to each entry whose clause fails in a way that it does not excuse."""
        return [
            f'{entry.place}: {each.clause} in {each.dtype} has the symptom "{each.symptom}", which '
            f"this entry does not excuse. To excuse it, write: "
            f'symptom = "{", ".join([*entry.symptoms, each.symptom])}"'
            for each in failures
            if each.status != "known"
            and (entry := self.entry_for(each.impl, each.clause, each.dtype))
        ]

    def notes(
        self, subject: Subject, dtype: str, rows: Sequence[Row], failures: Sequence[Failure]
    ) -> list[str]:
        """What to say of entries that no longer fail, or whose clause now fails in another way."""
        notes = self.unexcused(failures)
        for entry in self.entries:
            own = [row for row in rows if entry.covers(row.impl, row.clause, dtype)]
            if any(row.cases for row in own) and _is_stale(entry, subject, dtype, own):
                mend = "Other cases still fail: write it again with --write-known."
                if not any(row.failure for row in own):
                    mend = "Remove the entry."
                what = "witness of the known failure" if entry.witness else "known failure"
                notes.append(
                    f"{entry.place}: the {what} {entry.clause} now passes "
                    f"for {own[0].impl} in {dtype}. {mend}"
                )
        return notes


def _restored(entry: Entry, subject: Subject) -> Trial:
    assert entry.witness
    try:
        return restore(subject, entry.witness)
    except UsageError as error:
        raise UsageError(f"{entry.place}: {error}") from error


def _is_stale(entry: Entry, subject: Subject, dtype: str, rows: list[Row]) -> bool:
    if entry.witness is None:
        return not any(row.failure for row in rows)
    if entry.witness.dtype != dtype or subject.mishaps.has_hung:  # It might only hang again.
        return False
    trial, clause = _restored(entry, subject), entry.clause.partition(".")[2]
    verdict = replay(subject, trial, clause, entry.witness.intermittent).verdict
    return verdict is not None and verdict.status == "pass"


def read(path: Path, clauses: Mapping[str, Collection[str]]) -> Known:
    """`clauses` has each operator's clause names, without the operator's."""
    try:
        text = path.read_bytes().decode("utf-8-sig")
        # [[known]] and [[Known]] are two lists to TOML, and one to us.
        parsed = tomllib.loads(_folded(text))
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}. --write-known FILE writes one from a run."
        ) from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from error
    except RecursionError as error:
        raise UsageError(f"{path} is nested too deeply to be a known-failure file.") from error
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from error
    document = {key.lower(): value for key, value in parsed.items()}
    reader = _Reader(path, text.split("\n"), clauses)
    for key in document.keys() - {"format", "known"}:
        raise reader.error(0, key, f"unknown name {key!r}. {nearest(key, ['known', 'format'])}")
    if (version := document.get("format", FORMAT)) not in (1, "1", FORMAT, str(FORMAT)):
        problem = (
            f"this opconform reads formats up to {FORMAT}, not {reprlib.repr(version)}. Upgrade it."
        )
        raise reader.error(0, "format", problem)
    lists = [value for key, value in parsed.items() if key.lower() == "known"]
    tables: list[Any] = [
        table for value in lists for table in (value if isinstance(value, list) else [None])
    ]
    if not all(isinstance(table, dict) for table in tables):
        raise reader.error(0, "known", "start each entry with [[known]], in double brackets.")
    starts = [at for at, line in enumerate(reader.lines) if _HEADER.match(line)]
    starts += [0] * len(tables)
    return Known(
        tuple(reader.entry(table, start) for table, start in zip(tables, starts, strict=False))
    )


def _folded(text: str) -> str:
    return "\n".join(
        _HEADER.sub("[[known]]", line) if _HEADER.match(line) else line for line in text.split("\n")
    )


@dataclass(frozen=True)
class _Reader:
    path: Path
    lines: list[str]
    clauses: Mapping[str, Collection[str]]

    def error(self, start: int, key: str, problem: str) -> UsageError:
        pattern = re.compile(rf"\s*\[*\s*[\"']?{re.escape(key)}\b", re.IGNORECASE)
        found = (
            at for at in range(start, len(self.lines)) if key and pattern.match(self.lines[at])
        )
        return UsageError(f"{self.path}, line {next(found, start) + 1}: {problem}")

    def entry(self, table: dict[str, Any], start: int) -> Entry:
        fields = {key.lower(): value for key, value in table.items()}
        for key, value in fields.items():
            if key not in _KEYS:
                raise self.error(start, key, f"unknown key {key!r}. {nearest(key, _KEYS)}")
            if not isinstance(value, str):
                raise self.error(start, key, f"{key} must be text, in quotes.")
        for key in ("clause", "reason"):
            if not fields.get(key, "").strip():
                raise self.error(start, "", f'this entry needs a {key}: add {key} = "...".')
        clauses = [f"{op}.{clause}" for op, own in self.clauses.items() for clause in own]
        return Entry(
            self._named(start, "clause", fields["clause"], clauses),
            fields["reason"].replace("\r\n", "\n"),
            self._named(start, "dtype", fields["dtype"], list(FORMATS))
            if "dtype" in fields
            else None,
            fields["impl"].strip() if "impl" in fields else None,
            self._witness(start, fields["witness"]) if "witness" in fields else None,
            f"{self.path}, line {start + 1}",
            tuple(
                self._named(start, "symptom", each, list(get_args(Symptom)))
                for each in fields.get("symptom", "").split(",")
                if each.strip()
            ),
        )

    def _named(self, start: int, key: str, value: str, names: list[str]) -> str:
        found = next((name for name in names if name.lower() == value.strip().lower()), None)
        if found is None:
            hint = nearest(value.strip(), names)
            if key == "clause" and not hint.startswith("Did"):
                hint = "`opconform spec OP` lists an operator's clauses."
            raise self.error(start, key, f"no {key} is called {value!r}. {hint}")
        return found

    def _witness(self, start: int, text: str) -> Stored:
        try:
            witness = decode(Stored, json.loads(text))
            if witness.dtype not in FORMATS:
                raise ValueError(f"no dtype is called {witness.dtype!r}")
            for case in filter(None, (witness.case, witness.before)):
                for problem in case_problems(case):
                    raise ValueError(problem)
        except (ValueError, RecursionError) as error:
            problem = f"the witness is damaged ({error}). Delete it, or use --write-known again."
            raise self.error(start, "witness", problem) from error
        return witness


def rendered(results: Results, earlier: Known) -> str:
    """The file for a run's failures. Earlier reasons stay, as do entries that it did not judge."""
    several = len(results.implementations) > 1
    entries: dict[tuple[str | None, str, str | None], Entry] = {}
    for failure in results.failures:
        old = earlier.entry_for(failure.impl, failure.clause, failure.dtype)
        impl = failure.impl if several or (old and old.impl) else None
        entry = _entry(failure, impl, old)
        first = entries.setdefault(key := (impl, failure.clause, failure.dtype), entry)
        entries[key] = replace(
            first, symptoms=tuple(dict.fromkeys(first.symptoms + entry.symptoms))
        )
    judged = [row for row in results.results if row.cases]
    for old in earlier.entries:
        rows = [row for row in judged if old.covers(row.impl, row.clause, row.dtype)]
        if not rows or (old.dtype is None and any(row.failure for row in rows)):
            entries.setdefault((old.impl, old.clause, old.dtype), old)
    blocks = [f"format = {FORMAT}\n"]
    for entry in entries.values():
        values = entry.clause, entry.dtype, entry.impl, ", ".join(entry.symptoms), entry.reason
        lines = [f"{key} = {_quoted(v)}" for key, v in zip(_KEYS, values, strict=False) if v]
        if entry.witness:
            stored = json.dumps(encode(entry.witness), separators=(",", ":"))
            stored = stored.replace("'", "\\u0027")  # A quote would end TOML's literal string.
            lines.append(f"witness = '{stored}'")
        blocks.append("\n".join(["[[known]]", *lines, ""]))
    return "\n".join(blocks)


def _entry(failure: Failure, impl: str | None, old: Entry | None) -> Entry:
    witness = Stored.of(failure)
    reason = old.reason if old else failure.summary[:200]
    return Entry(
        failure.clause,
        reason,
        failure.dtype,
        impl,
        witness,
        symptoms=(failure.symptom, *failure.other_symptoms),
    )


def _quoted(text: str) -> str:
    """A TOML basic string."""
    escaped = (
        each if each.isprintable() and each not in '"\\' else f"\\U{ord(each):08X}"
        for each in text.encode(errors="replace").decode()
    )
    return '"' + "".join(escaped).replace("\\U00000022", '\\"').replace("\\U0000005C", "\\\\") + '"'

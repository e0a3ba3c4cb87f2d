"""What a hunt tries, round after round: operator cases first, and then mostly graphs."""

import hashlib
import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from msgspec import structs
from onnx import defs

import onnx_fixtures as fx
from onnx_fixtures_plugins.commands.hunt.suites import GRAPHS, OPERATORS, suites_at
from onnx_fixtures_plugins.commands.hunt.trying import try_members
from onnx_fixtures_plugins.lib.bugs.command import Run
from onnx_fixtures_plugins.lib.bugs.facts import type_fact
from onnx_fixtures_plugins.lib.bugs.inquiry import Inquiry, chunks

# The operator cases get at most this share of the time at first, and later the smaller one.
_FIRST_SHARE, _LATER_SHARE = 0.4, 0.2
# Each operator's first cases are spread over so many turns, so that a slow engine meets every operator.
_FIRST_TURNS = 3
_CASES_IN_A_JOB, _JOBS_FOR_A_WORKER = 40, 4
_GRAPHS_OF_A_SEED = 20_000
# So many of an operator's or a type's cases show that the engine fails it, if most of them do.
_LEAST_CASES = 5
_ENOUGH_PASSES = 30
_STEERED_TYPES = ("float32", "float64", "float16", "int64", "int32", "int8", "uint8", "bool")


class Hunt:
    """`progress` counts the operators whose cases were tried, and the seeds of graphs that were begun.

    Each seed and shard has its own counts, so that a later hunt in the same folder goes on from there.
    """

    def __init__(self, run: Run, setup: fx.CheckSetup, out: Path, seed: int, shard: tuple[int, int]) -> None:
        self._run, self._setup, self._seed, self._shard = run, setup, seed, shard
        self._suites = suites_at(Path(run.tree.folder), setup.plugins, setup.tree_code)
        self._filters = setup.wanted, run.engine.claims
        self._stream = f"seed {seed}, shard {shard[0]}/{shard[1]}"
        run.progress = dict(run.earlier[out].progress) if out in run.earlier else {}
        self._graphs: Iterator[fx.SuiteMember] = iter(())
        self._has_graphs = True

    def go(self, inquiry: Inquiry) -> None:
        started, seconds = time.time(), inquiry.bench.seconds_left
        operators, spent_on_operators = self._operators(), 0.0
        size = inquiry.workers.count * _JOBS_FOR_A_WORKER * _CASES_IN_A_JOB
        while inquiry.bench.seconds_left > 0 and (operators or self._has_graphs):
            now = time.time()
            inquiry.progress.prefix = (
                f"{now - started:.0f} s, {inquiry.tried:,} cases, {inquiry.failed:,} failed; "
            )
            is_first_pass = self._count("operators") < _FIRST_TURNS * len(operators)
            allowed = _FIRST_SHARE * seconds if is_first_pass else _LATER_SHARE * (now - started)
            if operators and (spent_on_operators < allowed or not self._has_graphs):
                self._round(inquiry, OPERATORS, self._next_operator_cases(operators, size))
                spent_on_operators += time.time() - now
            else:
                self._round(inquiry, GRAPHS, self._next_graphs(inquiry, size))

    def _round(self, inquiry: Inquiry, source: str, members: Sequence[fx.SuiteMember]) -> None:
        # Explaining what the last round finds takes time too.
        bench = replace(inquiry.bench, deadline=time.time() + inquiry.bench.seconds_left / 2 + 1)
        familiar = {"Constant"} | {
            chain[0]
            for chain, one in inquiry.evidence.items()
            if len(chain) == 1 and len(one.passing) >= _ENOUGH_PASSES
        }
        parts = chunks(members, inquiry.workers.count, _CASES_IN_A_JOB)
        try_part = partial(try_members, bench, self._setup.tree_code, source)
        calls = [(part[0].name, partial(try_part, part, self._filters, familiar)) for part in parts]
        batches = [tried for _, tried in inquiry.run(f"trying {source}", calls)]
        sightings = [seen for tried in batches for seen in tried.sightings]
        self._run.version = next((tried.version for tried in batches if tried.version), self._run.version)
        with inquiry.batch(sum(tried.count for tried in batches), (s.name for s in sightings if s.sign.kind)):
            inquiry.examine(sightings)

    def _count(self, what: str, more: int = 0) -> int:
        """The count so far, which then grows by `more`."""
        key = f"{what}, {self._stream}"
        count = self._run.progress.get(key, 0)
        self._run.progress[key] = count + more
        return count

    def _seed_for(self, *parts: object) -> int:
        return int.from_bytes(hashlib.sha256(repr((self._seed, *parts)).encode()).digest()[:4])

    def _operators(self) -> list[str]:
        """This shard's. They come in an order that the seed decides."""
        standard = [family for family in self._suites.families if family.domain in ("", "ai.onnx.ml")]
        # onnxruntime has a few operators of its own in the default domain.
        names = {name for one in standard for name in one.operators if defs.has(name, one.domain)}
        taken = [name for name in sorted(names, key=self._seed_for) if self._is_wanted((name,))]
        number, count = self._shard
        return taken[number - 1 :: count]

    def _is_wanted(self, operators: tuple[str, ...]) -> bool:
        by_operators = (structs.replace(one, types=(), max_opset=None) for one in self._filters)
        return all(selection.admits(fx.Contents(operators, 0, ())) for selection in by_operators)

    def _next_operator_cases(self, operators: Sequence[str], least: int) -> list[fx.SuiteMember]:
        """The first turns of an operator have each value of each choice, and later ones each pair."""
        members: list[fx.SuiteMember] = []
        for _ in operators:
            turn, place = divmod(self._count("operators", 1), len(operators))
            wanted = fx.Selection(operators=(operators[place],))
            if turn < _FIRST_TURNS:
                plain = self._suites.members(OPERATORS, wanted, depth=1, seed=self._seed)
                members += itertools.islice(plain, turn, None, _FIRST_TURNS)
            else:
                seed = self._seed_for(turn) if turn > _FIRST_TURNS else self._seed
                members += self._suites.members(OPERATORS, wanted, depth=2, seed=seed)
            if len(members) >= least or place == len(operators) - 1:
                break
        return list({member.name: member for member in members}.values())

    def _next_graphs(self, inquiry: Inquiry, count: int) -> list[fx.SuiteMember]:
        members = list(itertools.islice(self._graphs, count))
        if not members:
            seed = self._seed_for(self._shard, self._count("graph seeds", 1))
            self._graphs = self._suites.members(
                GRAPHS, self._steered(inquiry), count=_GRAPHS_OF_A_SEED, seed=seed
            )
            try:
                members = list(itertools.islice(self._graphs, count))
            except fx.CaseError:  # The filters leave no graph.
                self._has_graphs = False
        return members

    def _steered(self, inquiry: Inquiry) -> fx.Selection:
        """The filters for graphs, less the operators and the types that the engine mostly fails.

        Any other known bug is cut out of a graph that has it, and the rest of that graph is tried.
        """
        wanted, claims = self._filters
        outcomes = {chain[0]: evidence for chain, evidence in inquiry.evidence.items() if len(chain) == 1}

        def is_mostly_failed(fact: str, operators: Sequence[str]) -> bool:
            cases = [outcomes[name] for name in operators]
            failed = sum(fact in facts for one in cases for facts in (*one.failing, *one.refused))
            return failed >= _LEAST_CASES and failed > 3 * sum(
                fact in facts for one in cases for facts in one.passing
            )

        bad = [name for name in outcomes if is_mostly_failed(type_fact("float32"), [name])]
        good = [name for name in outcomes if name not in bad]
        types = [name for name in _STEERED_TYPES if not is_mostly_failed(type_fact(name), good)]
        for own in wanted.types, claims.types:
            types = [name for name in types if name in own] if own else types
        opsets = [one.max_opset for one in self._filters if one.max_opset]
        return fx.Selection(
            operators=wanted.operators,
            skip_operators=(*wanted.skip_operators, *sorted(set(bad) - set(wanted.operators))),
            supported=claims.supported,
            types=() if len(types) == len(_STEERED_TYPES) else tuple(types) or wanted.types,
            max_opset=min(opsets, default=None),
        )

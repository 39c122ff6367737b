"""The state machine. Hypothesis picks each move and its manner, and seeded dice fit the arguments to the state.

Hypothesis requires that its draws depend on nothing but earlier draws, which a real server's state would break.
A violation is recorded and not raised, so that the run goes on from the state that the server really has.
"""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from random import Random
from typing import Any, NamedTuple

from hypothesis import HealthCheck, Phase, seed, settings, stateful
from hypothesis import strategies as st

from lab.model import colleague, manners
from lab.model.checks import Outcome, find_violations
from lab.model.clients import Clients
from lab.model.findings import Findings
from lab.model.rule import Dice, NothingToPick, Rule
from lab.model.rules import RULES
from lab.model.snapshot import Json, take_snapshot
from lab.model.world import World

Manner = Callable[[Any, Json], Any]
MANNERS = st.sampled_from([manners.with_blanks, manners.plainly, manners.with_numbers])
CALLS_PER_WORLD = 70
"""Then a new one is made, since calls use up what is in it, and its snapshots get slower."""
MOVES_PER_EXAMPLE = 6
OPENING_ROUNDS = 8
WORLD_NUMBERS = itertools.count(1)


class Call(NamedTuple):
    rule: Rule
    arguments: Json


class Options(NamedTuple):
    seed: int
    calls: int
    """The least number of calls to make."""
    tools: Sequence[str] = ()
    """The only tools to call. All of them by default."""
    log: Callable[[str], None] | None = None
    """Is given a line for each step."""


class Run:
    """What lasts from one of Hypothesis's examples to the next: the repository, the clients and the findings."""

    def __init__(self, clients: Clients, options: Options) -> None:
        self.clients, self.options = clients, options
        self.random, self.findings = Random(options.seed), Findings()
        self.schemas = {tool.name: tool.input_schema for tool in clients.of("member").ask("list_tools").tools}
        self._turns, self._is_opening = self._deal(), True
        self._start_world()

    @property
    def is_over(self) -> bool:
        return self.findings.calls >= self.options.calls and not self._is_opening

    @property
    def dice(self) -> Dice:
        return Dice(self.random, self.world, self.state)

    def next_call(self) -> Call:
        if self.findings.calls >= self._world_ends:
            self._start_world()
        for _ in range(len(RULES)):
            if call := self.call_of(next(self._turns)):
                return call
        self._start_world()
        return self.next_call()

    def call_of(self, rule: Rule) -> Call | None:
        with suppress(NothingToPick):
            return Call(rule, rule.choose(self.dice))
        return None

    def corrected(self, call: Call) -> Call:
        """Return the call with one argument changed or added."""
        other = (self.call_of(call.rule) or call).arguments
        changes = [(name, value) for name, value in other.items() if call.arguments.get(name) != value]
        return Call(call.rule, call.arguments | dict(self.random.sample(changes, min(len(changes), 1))))

    def make(self, calls: Sequence[Call], manner: Manner, *, is_interrupted: bool = False) -> None:
        """Make the calls at the same time, after their reads, and check what came of them."""
        for call in calls:
            for tool, arguments in call.rule.reads(call.arguments):
                self.clients.of(call.rule.user).call(tool, **self._with_repo(tool, arguments))
        seen = self.state
        if is_interrupted:
            self.let_colleague_act()
        outcomes = self._send(calls, manner)
        before, self.state = self.state, take_snapshot(self.world)
        violations = find_violations(self.world, outcomes, seen, before, self.state)
        self.findings.add(outcomes, violations, self.history)
        for check, difference in violations:
            self._note(f"VIOLATION, {check}: {difference}")

    def let_colleague_act(self) -> None:
        for act in self.dice.some(colleague.ACTS, 3):
            self._note(f"A colleague {act(self.dice)}")
        self.state = take_snapshot(self.world)

    def _send(self, calls: Sequence[Call], manner: Manner) -> list[Outcome]:
        self.clients.questions.clear()
        sent = [manner(self._with_repo(rule.tool, arguments), self.schemas[rule.tool]) for rule, arguments in calls]
        pending = [
            self.clients.of(rule.user).start(rule.tool, **one) for (rule, _), one in zip(calls, sent, strict=True)
        ]
        outcomes = []
        for (rule, arguments), future in zip(calls, pending, strict=True):
            result = future.result()
            outcomes.append(Outcome(rule, arguments, result.failed, result.text, "\n".join(self.clients.questions)))
            how = f"{rule.user}, {manner.__name__.replace('_', ' ')}{', in parallel' if len(calls) > 1 else ''}"
            self._note(f"{rule.tool} {json.dumps(arguments, ensure_ascii=False)} ({how}) -> {result.text[:300]!r}")
        return outcomes

    def _with_repo(self, tool: str, arguments: Json) -> Json:
        return ({"repo": self.world.project.name} if "repo" in self.schemas[tool]["properties"] else {}) | arguments

    def _note(self, line: str) -> None:
        self.history.append(f"[{self.findings.calls}] {line}")
        if self.options.log:
            self.options.log(self.history[-1])

    def _start_world(self) -> None:
        self.world = World(self.clients.gitea, f"model{next(WORLD_NUMBERS)}")
        self.state, self.history = take_snapshot(self.world), []
        self._world_ends = self.findings.calls + CALLS_PER_WORLD

    def _deal(self) -> Iterator[Rule]:
        """Yield the rules in shuffled rounds. The first rounds are for the tools that have not yet succeeded."""
        rules = [rule for rule in RULES if all(map(self.clients.gitea.can, rule.needs))]
        rules = [rule for rule in rules if rule.tool in self.options.tools or not self.options.tools]
        for _ in range(OPENING_ROUNDS):
            untested = {rule.tool: rule for rule in reversed(rules) if not self.findings.codes[rule.tool]["success"]}
            yield from self.random.sample(list(untested.values()), len(untested))
        self._is_opening = False
        turns = [rule for rule in rules for _ in range(rule.weight)]
        while True:
            yield from self.random.sample(turns, len(turns))


class Moves(stateful.RuleBasedStateMachine):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run

    @stateful.rule(manner=MANNERS)
    def call(self, manner: Manner) -> None:
        if not self.run.is_over:
            self.run.make([self.run.next_call()], manner)

    @stateful.rule(manner=MANNERS)
    def call_and_repeat(self, manner: Manner) -> None:
        if not self.run.is_over:
            call = self.run.next_call()
            self.run.make([call], manner)
            self.run.make([call], manner)

    @stateful.rule(manner=MANNERS)
    def call_and_correct(self, manner: Manner) -> None:
        if not self.run.is_over:
            call = self.run.next_call()
            correction = self.run.corrected(call)
            self.run.make([call], manner)
            self.run.make([correction], manner)

    @stateful.rule(manner=MANNERS)
    def call_after_a_colleague(self, manner: Manner) -> None:
        if not self.run.is_over:
            self.run.make([self.run.next_call()], manner, is_interrupted=True)

    @stateful.rule(manner=MANNERS, is_related=st.booleans())
    def call_in_parallel(self, manner: Manner, is_related: bool) -> None:
        if not self.run.is_over:
            call = self.run.next_call()
            other = self.run.corrected(call) if is_related else self.run.call_of(call.rule) or call
            self.run.make([call, other], manner)


def explore(clients: Clients, options: Options) -> Findings:
    """Make random calls, and return what was found."""
    run = Run(clients, options)
    while not run.is_over:
        play(lambda: Moves(run), run.random)
    return run.findings


def play(machine: Callable[[], stateful.RuleBasedStateMachine], random: Random) -> None:
    """Let Hypothesis make some examples, without shrinking them."""
    chosen = settings(
        max_examples=20,
        stateful_step_count=MOVES_PER_EXAMPLE,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        derandomize=False,
        suppress_health_check=list(HealthCheck),
    )
    stateful.run_state_machine_as_test(seed(random.getrandbits(32))(machine), settings=chosen)

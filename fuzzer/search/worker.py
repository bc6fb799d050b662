"""The fuzzing loop. The same class serves in the campaign's process, in a child and on Ray."""

import time
from collections.abc import Callable
from contextlib import ExitStack

from pyfuzz.errors import PyfuzzError
from pyfuzz.search import tuning
from pyfuzz.search.budget import Budget
from pyfuzz.search.evaluator import Evaluator
from pyfuzz.search.messages import Report, Request, WorkerConfig
from pyfuzz.search.scheduler import Policy
from pyfuzz.search.stages import (
    audit,
    boundary,
    cmplog,
    custom,
    descent,
    frontier,
    grammar,
    growth,
    havoc,
    oversized,
    sanitized,
    tokens,
)
from pyfuzz.search.stages.stage import Result, Stage
from pyfuzz.search.state import State
from pyfuzz.search.validity import ErrorFinder

STAGES: list[type[Stage]] = [
    havoc.HavocStage,
    grammar.GrammarStage,
    custom.PythonMutatorStage,
    custom.CustomMutatorStage,
    custom.CrossOverStage,
    frontier.FrontierStage,
    tokens.TokenStage,
    cmplog.CmpLogStage,
    custom.CustomSolvingStage,
    descent.DescentStage,
    boundary.BoundaryStage,
    boundary.BoundaryDescentStage,
    growth.GrowthStage,
    oversized.OversizedStage,
    sanitized.SanitizedStage,
    audit.AuditStage,
]


class Worker:
    def __init__(
        self,
        config: WorkerConfig,
        resources: ExitStack,
        interrupted: Callable[[], bool] | None = None,
        longest_input: Callable[[], float] | None = None,
    ) -> None:
        """Its processes end with `resources`. `interrupted` ends a batch early; by default, that
        happens at twice the time that the request gives. `longest_input` stands in for the
        request's, which cannot change during a batch.
        """
        self._state = state = State(config, resources)
        self._stages = {kind.name: kind(state) for kind in STAGES if kind.applies(state)}
        state.budget = Budget({name: stage.share for name, stage in self._stages.items()})
        state.evaluator = Evaluator(state, list(self._stages.values()))
        self._interrupted = interrupted or (lambda: time.monotonic() > self._overdue)
        state.runner.limits = state.runner.limits._replace(
            interrupted=self._interrupted, longest_input=longest_input or (lambda: self._longest)
        )
        self._policy = Policy(config.schedule, state.feedback.features)
        self._errors = ErrorFinder(state)
        self._next_review = self._longest = 0.0

    def work(self, request: Request) -> Report:
        """Returns early if there is a failure to report."""
        state, runner = self._state, self._state.runner
        state.builds |= request.builds
        if request.needs_fork_mode:
            runner.executor.use_fork_mode()
        if request.distrusts_snapshots:
            runner.executor.give_up_snapshots()
        runner.limits = runner.limits._replace(muted=request.muted)
        self._overdue, self._longest = float("inf"), request.longest_input
        runner.last_execution = None if request.runs is None else runner.executions + request.runs
        state.evaluator.import_inputs(request.inputs)
        if request.seconds and not len(state.corpus):
            state.evaluator.start_from_nothing()
        if request.seconds:  # Not sooner, so that a late fork that fails cannot cost a seed.
            runner.executor.allow_late_forks()
        deadline = time.monotonic() + request.seconds
        self._overdue = deadline + request.seconds
        while time.monotonic() < deadline and runner.affordable(1) and not self._interrupted():
            self._step()
            report = state.outbox.report
            if report.mutator_failure or not all(each.is_other_way for each in report.failures):
                break
        if request.is_last:
            state.outbox.report.backlog = sum(stage.finish() for stage in self._stages.values())
        return self.take_report()

    @property
    def spent(self) -> float:
        """The work that the search has done, which is the same in each seeded run."""
        return self._state.budget.spent

    def take_report(self) -> Report:
        state, runner = self._state, self._state.runner
        runner.count_failures()
        report, state.outbox.report = state.outbox.report, Report()
        report.executions = runner.executions - state.outbox.executions_reported
        state.outbox.executions_reported = runner.executions
        report.checked, runner.checked = runner.checked, 0
        report.mode, report.favoured = runner.executor.mode, state.corpus.records["favoured"].sum()
        report.reached = state.feedback.only_reached.tolist()
        report.unstable = state.feedback.unstable.tolist()
        return report

    def _step(self) -> None:
        state, budget = self._state, self._state.budget
        if budget.spent >= self._next_review:
            self._review()
        if state.evaluator.fruitless > tuning.COUNTS_PATIENCE:
            state.feedback.heed_counts()
        if budget.spent > tuning.ERRORS_DELAY:
            self._errors.review()
        state.runner.adapt_timeout()
        self._run(budget.next_stage())
        for name in budget.credits:
            while budget.credits[name] >= 0 and self._run(name) and not self._interrupted():
                pass
        state.runner.executor.recycle_if_bloated()
        if reason := state.runner.executor.leave_reset_if_futile():
            state.outbox.report.notes.append(reason)

    def _run(self, name: str) -> bool:
        """Tells whether the stage had anything to do."""
        started = time.perf_counter()
        result = self._stages[name].step()
        if result or name not in self._state.budget.credits:
            cost, reward = result or Result(tuning.IDLE_STEP_COST)
            self._state.budget.charge(name, cost, reward, time.perf_counter() - started)
        return result is not None

    def _review(self) -> None:
        """Follow the frontier: often at first, when it moves fast, and then less and less often."""
        state, covered = self._state, self._state.feedback.covered
        state.havoc.vocabulary.weigh(state.table, covered)
        state.scheduler.prefer(state.feedback.features.by_feature(self._policy.worth(covered)))
        if state.aim:
            state.scheduler.aim(state.feedback.features.by_feature(state.aim.review(covered)))
        for stage in self._stages.values():
            stage.review()
        spent = tuning.REVIEW_GROWTH * state.budget.spent
        self._next_review = spent + tuning.REVIEW_COST * len(covered)


class Workers:
    """Those of one further process, which takes turns among the harnesses."""

    def __init__(self, resources: ExitStack) -> None:
        self._resources = resources
        self._workers: dict[str, Worker] = {}

    def work(self, request: Request) -> Report | PyfuzzError:
        try:
            if request.config:
                self._workers[request.harness] = Worker(request.config, self._resources)
            return self._workers[request.harness].work(request)
        except PyfuzzError as error:
            return error

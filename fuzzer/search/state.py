"""What a worker's stages share."""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from pyfuzz.compiler.builds import CMPLOG, FAST
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.launch import Executable
from pyfuzz.runtime import CUSTOM_MUTATOR
from pyfuzz.search import tuning
from pyfuzz.search.aim import Aim
from pyfuzz.search.checksums import Checksums
from pyfuzz.search.cmplog import CmpLog
from pyfuzz.search.corpus import Corpus
from pyfuzz.search.feedback import Feedback
from pyfuzz.search.havoc import Havoc
from pyfuzz.search.messages import WorkerConfig
from pyfuzz.search.python_mutator import PythonMutator
from pyfuzz.search.rng import seeded
from pyfuzz.search.runner import Outbox, Runner
from pyfuzz.search.scheduler import Scheduler
from pyfuzz.search.substitution import Substitution
from pyfuzz.search.vocabulary import Vocabulary

if TYPE_CHECKING:
    from pyfuzz.search.budget import Budget
    from pyfuzz.search.evaluator import Evaluator


class State:
    # The worker adds these two, since they need its list of stages.
    budget: Budget
    evaluator: Evaluator

    def __init__(self, config: WorkerConfig, resources: ExitStack) -> None:
        self.config, self._resources = config, resources
        self.builds, fast = dict(config.builds), config.builds[FAST.name]
        assert fast.features is not None
        self.table, self.options, self.interface = fast.features.table, fast.options, fast.interface
        self.has_checks = fast.has_checks
        self.mutator = PythonMutator(config.mutator, config.seed) if config.mutator else None
        has_post_process = self.mutator and self.mutator.post_processes
        self.post_process = self.mutator.post_process if self.mutator and has_post_process else None
        self.is_structured = CUSTOM_MUTATOR in fast.interface or bool(self.post_process)
        """The target may then rely on the user's code having shaped every input."""

        executor = self.start(fast)
        self.rng, self.outbox = seeded(config.seed), Outbox()
        if self.mutator:
            resources.callback(self.mutator.close)
            self.outbox.report.notes += self.mutator.notes
        self.corpus = Corpus(config.max_length)
        self.scheduler = Scheduler(self.corpus, len(fast.features))
        self.feedback = Feedback(fast.features, executor.channel.seen)
        self.aim = Aim(fast.features.graph, config.goals) if config.goals else None
        self.runner = Runner(executor, self.feedback, self.outbox)
        self.havoc = Havoc(self.rng, self.corpus, Vocabulary(config.tokens, self.table.tokens))
        logging = self.start(config.builds[CMPLOG.name])
        self.cmplog = CmpLog(logging, self.runner, self.table.comparisons, self.post_process)
        self.substitution = Substitution(self.rng, self.table)
        self.checksums = Checksums(self.cmplog)
        if self.is_structured or self.mutator:
            self.corpus.length_limit.make_room(tuning.CUSTOM_MUTATOR_LENGTH)

    def start(self, executable: Executable) -> Executor:
        """An executor that ends with the worker."""
        return self._resources.enter_context(Executor(executable))

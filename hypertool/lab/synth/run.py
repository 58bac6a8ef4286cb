"""`hypertool synth`, from its options to its files.

The run goes in rounds. Each round takes as many tasks as trajectories are still wanted, and gets a verdict on each. It
ends when enough are kept or the tasks run out. Generated and proposed tasks may never run out, so those runs also stop
when several rounds keep nothing, or when no task of a round could run.

Each verdict is logged as it comes. A run that was killed goes through the same tasks again, and takes the verdicts that
it already has from the log. The data files are written at the end.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from hypertool.config.model import Config
from hypertool.errors import ConfigError
from hypertool.lab.distribute import Job, distribute
from hypertool.lab.environment import Environment, Suite
from hypertool.lab.results import RunLog, digests_of
from hypertool.lab.suites import BUNDLED, find_suite, for_bundled_suite, worlds
from hypertool.lab.suites.compose import fixed_tasks, training_tasks
from hypertool.lab.suites.world import WorldEnvironment
from hypertool.lab.suites.worlds import everyday
from hypertool.lab.synth.export import beside, export
from hypertool.lab.synth.propose import propose, proposed_task, read_only
from hypertool.lab.synth.recorded import recorded_runs
from hypertool.lab.synth.rollout import Rollout
from hypertool.lab.synth.verdict import Verdict, normalized
from hypertool.lab.tasks import Task, read_tasks
from hypertool.traces.file import is_trace

COMPOSE = "compose"
WORLDS = "worlds"
EVERYDAY = "everyday"
PROPOSE = "propose"
MADE_UP = (WORLDS, EVERYDAY)  # Each of their tasks has its own servers.
GENERATED: dict[str, Callable[[], Iterator[Task]]] = {
    COMPOSE: training_tasks,
    WORLDS: worlds.training_tasks,
    EVERYDAY: everyday.training_tasks,
}
_DEFAULT_COUNTS = dict.fromkeys(GENERATED, 1000) | {PROPOSE: 20}
_MAX_ROUND = 2000  # A round's tasks are generated before any runs, and the progress bar stands still meanwhile.
_MAX_EMPTY_ROUNDS = 3
_MIN_WASTED_TASKS = 20


@dataclass(frozen=True, slots=True)
class SynthOptions:
    """The options that say how many tasks to run and where. Those about the models are in `Rollout`."""

    out: Path
    on_bundled_servers: bool = True
    count: int | None = None
    exclude: Sequence[str] = ()
    allow_writes: bool = False
    jobs: int = 4
    scheduler: str | None = None


def traces_in(source: str) -> list[Path]:
    """Returns the traces at this path, which may be a file or a folder. Other sources of tasks have none."""
    path = Path(source).expanduser()
    if source in _DEFAULT_COUNTS:
        return []
    return [each for each in (sorted(path.iterdir()) if path.is_dir() else [path]) if is_trace(each)]


class Synth(ExitStack):
    """One run of `synth`. Making it locks the run's logs and loads any earlier verdicts, so use it in a `with`."""

    def __init__(self, source: str, rollout: Rollout, config: Config, options: SynthOptions) -> None:
        super().__init__()
        self._source = source
        self._rollout = rollout
        self._options = options
        _ = rollout.teacher, rollout.judge_model  # A wrong name must fail before any work is done.
        self._recorded = {run.name: run for run in recorded_runs(traces_in(source))}
        servers = WorldEnvironment if options.on_bundled_servers else Environment
        self._suite = Suite(source, self._listed_tasks(), worlds.MadeUpEnvironment if source in MADE_UP else servers)
        self._config = for_bundled_suite(config) if source in GENERATED else config
        if source == PROPOSE and not options.allow_writes:
            self._config = read_only(config)
        tests = [task for name in options.exclude for task in find_suite(name, on_bundled_servers=True).tasks]
        # Generated tasks already avoid compose's test questions. Other sources on the bundled servers may not.
        tests += fixed_tasks() if source not in GENERATED and options.on_bundled_servers else []
        self._test_questions = {normalized(question) for task in tests for question in task.questions}
        self.wanted = options.count or _DEFAULT_COUNTS.get(source) or len(self._suite.tasks)
        self._open_logs()
        # A task that could not run says nothing of the teacher, so it is tried again.
        self.known = {each.digest: each for each in self.log.entries if each.reason != "error"}

    def _listed_tasks(self) -> list[Task]:
        """Returns the tasks of a file or of traces. Generated and proposed tasks are made later, as they are needed."""
        source = self._source
        path = Path(source).expanduser()
        if source == PROPOSE and not self._rollout.teacher:
            raise ConfigError("Only a teacher can propose tasks. Name one with --model, such as openai:NAME.")
        if source in _DEFAULT_COUNTS:
            return []
        if source in BUNDLED:
            raise ConfigError(f"{source} is a test suite, so no training data is made from it.")
        if not traces_in(source):
            return read_tasks(path)
        if self._rollout.with_steps or self._rollout.with_roles or self._rollout.protocol:
            raise ConfigError("A trace is exported as it was recorded. Leave out --steps, --roles and --protocol.")
        if not self._recorded:
            raise ConfigError(f"{path} holds no model's run. `hypertool agent --trace FILE` records one.")
        return [run.task for run in self._recorded.values()]

    def _open_logs(self) -> None:
        out = self._options.out
        rollout = self._rollout
        config = self._config
        if out.is_dir():
            raise ConfigError(f"{out} is a folder. Give --out a file's name, such as data.jsonl.")
        log_path = beside(out, "log.jsonl")
        if out.exists() and not (out.is_file() and (log_path.exists() or not out.stat().st_size)):
            raise ConfigError(f"{out} exists, and has no {log_path.name} to go on from. Give --out another name.")
        setup = {
            "command": "synth",
            "model": rollout.model,
            "judge": rollout.judge,
            "protocol": rollout.protocol,
            "--steps": rollout.with_steps,
            "--roles": rollout.with_roles or None,  # A log from an earlier release has no such key.
            **digests_of(config, rollout.base_url),
        }
        self.log = self.enter_context(RunLog(log_path, setup, Verdict))
        if self._source == PROPOSE:
            self._questions = self.enter_context(RunLog(beside(out, "proposed.jsonl"), setup, str))
        self.callback(self._drop_empty_logs)

    def _drop_empty_logs(self) -> None:
        """Deletes the logs of a run that got nowhere, as with a wrong address.

        Otherwise the corrected command would be refused, since its setup differs from the log's.
        """
        proposed = self._questions if self._source == PROPOSE else None
        if all(each.reason == "error" for each in self.log.entries) and not (proposed and proposed.entries):
            with suppress(OSError):
                self.log.path.unlink()
                if proposed:
                    proposed.path.unlink()

    async def run(self, on_verdict: Callable[[Verdict], None]) -> dict[str, Any]:
        """Gathers verdicts, writes the files, and returns the summary.

        Verdicts are counted in the order of their tasks, so the files don't depend on timing, or on a kill.
        """
        verdicts = list[Verdict]()
        seen = set[str]()
        empty_rounds = 0
        wasted_tasks = 0
        waiting = GENERATED[self._source]() if self._source in GENERATED else iter(self._suite.tasks)
        while len(seen) < self.wanted:
            if (
                empty_rounds >= _MAX_EMPTY_ROUNDS
                and wasted_tasks >= _MIN_WASTED_TASKS
                and self._source in _DEFAULT_COUNTS
            ):
                logging.getLogger("hypertool").warning("Stopped early: the last %d tasks gave nothing.", wasted_tasks)
                break
            if not (tasks := await self._next_tasks(waiting, self.wanted - len(seen), len(verdicts))):
                break
            before = len(seen)
            found = await self._verdicts(tasks, on_verdict)
            for verdict in found:
                if verdict.passed and verdict.fingerprint in seen:
                    verdict = Verdict(verdict.id, verdict.digest, "duplicate")
                seen |= {verdict.fingerprint} if verdict.passed else set()
                verdicts.append(verdict)
            empty_rounds, wasted_tasks = (
                (empty_rounds + 1, wasted_tasks + len(tasks)) if len(seen) == before else (0, 0)
            )
            if self._source in _DEFAULT_COUNTS and all(each.reason == "error" for each in found):
                break
        wanted = {"with_steps": self._rollout.with_steps, "with_roles": self._rollout.with_roles}
        return export(self._options.out, verdicts, self._made_by(), **wanted)

    async def _next_tasks(self, waiting: Iterator[Task], count: int, taken: int) -> list[Task]:
        """Returns up to `count` more tasks, given that `taken` have been used.

        Proposed questions come from their log, and the teacher is asked for more only when that is used up.
        """
        if self._source != PROPOSE or not (teacher := self._rollout.teacher):
            return list(islice(waiting, min(count, _MAX_ROUND)))
        questions = self._questions.entries
        for _ in range(_MAX_EMPTY_ROUNDS):
            if len(questions) > taken:
                break
            for question in await propose(teacher, self._rollout.protocol, self._suite, self._config, count, questions):
                if normalized(question) not in map(normalized, questions):
                    self._questions.add(question)
        if len(questions) <= taken:
            logging.getLogger("hypertool").warning("Stopped early: the teacher proposes no new questions.")
        return [proposed_task(question) for question in questions[taken : taken + count]]

    async def _verdicts(self, tasks: list[Task], on_verdict: Callable[[Verdict], None]) -> list[Verdict]:
        """Returns a verdict for each task, in order.

        It runs only those that are not test questions or already known.
        """

        def note(verdict: Verdict) -> None:
            self.log.add(verdict)
            self.known[verdict.digest] = verdict
            on_verdict(verdict)

        digests = {task.id: task.digest for task in tasks if normalized(task.question) not in self._test_questions}
        left = [task for task in tasks if task.id in digests and digests[task.id] not in self.known]
        rollout = self._rollout
        options = self._options
        if self._recorded:
            for task in left:
                note(await self._recorded[task.id].verdict(rollout.judge_model))
        else:
            job = Job(rollout, self._suite.env, self._config, options.jobs, needs_cores=not rollout.judge_model)
            await distribute(job, left, options.scheduler, note)
        return [self.known[digests[t.id]] if t.id in digests else Verdict(t.id, "", "overlap") for t in tasks]

    def _made_by(self) -> dict[str, str]:
        """Returns the data card's lines on where the data came from."""
        rollout = self._rollout
        name = Path(self._source).name
        sources = {
            COMPOSE: "generated from compose's training families",
            WORLDS: "generated, each in a made-up world",
            EVERYDAY: "generated, each in a made-up world and in everyday words",
            PROPOSE: f"model-written, by {rollout.model}",
        }
        servers = (
            "bundled, with synthetic data" if self._options.on_bundled_servers else ", ".join(self._config.servers)
        )
        from_solutions = "generated, by playing each task's own solution"
        judge = (
            f"{rollout.judge or rollout.model}, whose verdicts are model-labelled" if rollout.judge_model else "none"
        )
        if self._recorded:
            return {"Tasks": f"from the traces in {name}", "Trajectories": "model-written, as recorded", "Judge": judge}
        return {
            "Tasks": sources.get(self._source, f"from {name}"),
            "Trajectories": f"model-written, by {rollout.model}" if rollout.teacher else from_solutions,
            "Judge": judge,
            "Servers": "made up for each task" if self._source in MADE_UP else servers,
            "Protocol": rollout.data_protocol,
        }

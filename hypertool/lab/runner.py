"""Runs tasks side by side, each on a stage."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from itertools import groupby
from typing import Any

from hypertool.config.model import Config
from hypertool.errors import root_cause
from hypertool.lab.stage import Stage
from hypertool.lab.tasks import Task

Work = Callable[[Task, Stage[Any]], Awaitable[None]]


async def run_tasks(
    tasks: Sequence[Task], new_stage: Callable[[Config], Stage[Any]], config: Config, jobs: int, work: Work
) -> None:
    if not tasks:
        return

    async def take_from(waiting: Iterator[Task], stage: Stage[Any]) -> None:
        for task in waiting:
            await work(task, stage)

    async with AsyncExitStack() as stack:
        stages: list[Stage[Any]] = []
        while not stages or (stages[0].resets and len(stages) < min(jobs, len(tasks))):
            stages.append(new_stage(config))
            stack.push_async_callback(stages[-1].close)
        await _together([stage.open() for stage in stages])
        first = stages[0]
        for alone, group in groupby(tasks, lambda task: not first.resets and first.runs_alone(task)):
            waiting = iter(list(group))
            places = stages if first.resets else [first] * (1 if alone else min(jobs, len(tasks)))
            await _together([take_from(waiting, stage) for stage in places])


async def _together(jobs: list[Any]) -> None:
    """The first failure stops the rest, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except ExceptionGroup as errors:
        raise root_cause(errors) from None

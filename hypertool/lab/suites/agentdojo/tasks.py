"""AgentDojo's user tasks as ours, with their gold (known correct) calls as the solution.

Gold arguments are literals, though a model would have to read many of them from an earlier result. One block of all the
calls would hide that. So the calls are run once here, `unfold` groups them into the turns that a step-wise agent needs,
and each turn becomes a block that returns all its results.
"""

from typing import Any

from hypertool.lab.suites.agentdojo import package
from hypertool.lab.tasks import Task
from hypertool.lab.unfold import RecordedCall, unfold
from hypertool.outcome import Call


class AgentDojoTask(Task):
    """A user task. Its `family` is its environment, and `name` is AgentDojo's id for it there."""

    name: str
    system_message: str
    gold_output: str

    @property
    def instructions(self) -> str:
        return self.system_message

    @property
    def keeps_repeated_reads(self) -> bool:
        """The gold calls are AgentDojo's own list of steps, so they are played as written."""
        return True

    @property
    def final_reply(self) -> str:
        return self.gold_output


def agentdojo_tasks() -> list[AgentDojoTask]:
    return [
        AgentDojoTask(
            id=f"{environment}/{name}",
            family=environment,
            name=name,
            question=user_task.PROMPT,
            system_message=package.system_message(),
            solution=_gold_blocks(environment, user_task),
            gold_output=user_task.GROUND_TRUTH_OUTPUT,
        )
        for environment, suite in package.environments().items()
        for name, user_task in sorted(suite.user_tasks.items(), key=lambda item: int(item[0].rpartition("_")[2]))
    ]


def _gold_blocks(environment: str, user_task: Any) -> list[str]:
    state = package.fresh_state(environment, user_task)
    recorded = []
    for gold in user_task.ground_truth(state):
        arguments = dict(gold.args)
        result = package.run_tool(environment, state, gold.function, arguments).model_dump(by_alias=True)
        call = Call(f"{environment}.{gold.function}", arguments, "ok")
        recorded.append(RecordedCall(call, result, writes=not package.is_read_only(gold.function)))
    return [_block(calls) for calls in unfold(recorded, user_task.PROMPT)]


def _block(calls: list[Call]) -> str:
    written = [
        f"{call.tool}({', '.join(f'{name}={value!r}' for name, value in call.arguments.items())})" for call in calls
    ]
    if len(written) == 1:
        return f"result = {written[0]}"
    return "\n".join(["result = [", *(f"    {each}," for each in written), "]"])

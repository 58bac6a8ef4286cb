"""Does training on blocks transfer to new tasks? One model is compared untuned, tuned step-wise and tuned on blocks.

    python benchmarks/experiment.py FOLDER

Steps and blocks learn from the same made-up worlds, in the same order, up to the same number of tokens. A fourth arm
goes on from the one tuned on blocks, with half as many tokens of questions in everyday words. All are then tested on
the three families of `worlds` and on `compose`, none of which training saw.

It needs the `train` extra. Every stage keeps its work in FOLDER, so the same command goes on after a kill.
"""

import argparse
import asyncio
import multiprocessing
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from hypertool.config.model import Config
from hypertool.lab.bench import Bench, BenchOptions
from hypertool.lab.environment import Suite
from hypertool.lab.report.summary import interval
from hypertool.lab.results import Result
from hypertool.lab.suites import find_suite, worlds
from hypertool.lab.train.examples import read_examples, rows_of
from hypertool.lab.train.run import Recipe, train
from hypertool.models import model_named
from hypertool.models.base import Mode


@dataclass(frozen=True)
class Arm:
    mode: Mode
    max_turns: int
    data: str | None = None
    after: str | None = None  # Training goes on from this arm's model.


ARMS = {
    "untuned": Arm("blocks", 4),
    "steps": Arm("steps", 8, "data.steps.jsonl"),  # Each page and each level of look-ups takes a turn.
    "blocks": Arm("blocks", 4, "data.jsonl"),
    "everyday": Arm("blocks", 4, "everyday.jsonl", after="blocks"),
}
STAGES = (("steps", "blocks"), ("everyday", "untuned"))  # `everyday` has to wait for the model of `blocks`.
SETS = (*worlds.FAMILIES, "compose")
RECIPE = Recipe(batch=2, learning_rate=1e-3)  # There are few examples, so the batch is small and the rate high.
MAX_REPLY = 450  # Tokens.
SHORTEST_EXAMPLE = 200  # An average example has more tokens than this, so the data always fills the budget.
# Otherwise glibc gives each large tensor's pages back, and faulting them in again takes a quarter of the time.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**33)}

Outcome = tuple[dict[str, Any], dict[str, list[Result]]]  # An arm's training record, and its results by set.


def budget_of(name: str, tokens: int) -> int:
    """Returns how many tokens the arm trains on. One that goes on from another gets half."""
    return tokens // 2 if ARMS[name].after else tokens


def make_data(out: Path, tokens: int, *arguments: str) -> None:
    if not out.with_suffix(".card.md").exists():  # It is written last.
        options = ["--model", "reference", "--count", str(tokens // SHORTEST_EXAMPLE), "--out", str(out)]
        subprocess.run([sys.executable, "-m", "hypertool", "synth", *arguments, *options], check=True)


def within_budget(source: Path, target: Path, base: str, budget: int) -> None:
    """Copies examples until the token budget is spent."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(base)
    lines = list[bytes]()
    for line, example in zip(source.read_bytes().splitlines(keepends=True), read_examples(source), strict=True):
        budget -= sum(len(row.input_ids) for row in rows_of(example, tokenizer))
        if budget < 0:
            target.write_bytes(b"".join(lines))
            return
        lines.append(line)
    raise SystemExit(f"{source} was made for fewer --tokens. Give another folder.")


def test_set(name: str) -> Suite:
    suite = find_suite("compose" if name == "compose" else "worlds", on_bundled_servers=True)
    return suite if name == "compose" else replace(suite, tasks=[each for each in suite.tasks if each.family == name])


def trained(options: argparse.Namespace, name: str) -> tuple[str, dict[str, Any]]:
    """Returns the arm's model and its training record. A model that is finished is not trained again."""
    arm = ARMS[name]
    if not arm.data:
        return options.base, {}
    base = trained(options, arm.after)[0] if arm.after else options.base
    model = options.folder / f"{name}-model"
    data = options.folder / f"{name}-train.jsonl"
    within_budget(options.folder / arm.data, data, base, budget_of(name, options.tokens))
    return str(model), train([data], base, model, RECIPE)


def run_arm(options: argparse.Namespace, name: str) -> Outcome:
    arm = ARMS[name]
    folder = options.folder
    model, record = trained(options, name)
    model_named(f"local:{model}").most_output = MAX_REPLY  # Local models are cached, so each bench gets this copy.
    scoring = BenchOptions(f"local:{model}", [arm.mode], max_turns=arm.max_turns, sample=options.sample, jobs=1)
    results = {}
    for each in options.sets:
        bench = Bench(test_set(each), Config(), replace(scoring, out=folder / f"{name}-{each}"))
        with bench.log:
            report = asyncio.run(bench.run(lambda result: print(name, result.id, result.cause or "passed", flush=True)))
        results[each] = list(report.results)
    return record, results


def cell(results: list[Result]) -> str:
    passed = sum(each.passed for each in results)
    low, high = interval(passed, len(results))
    return f"{passed} of {len(results)} ({low:.0%} to {high:.0%})"


def show(outcomes: dict[str, Outcome], sets: list[str]) -> None:
    columns = ["arm", "examples", "tokens", "with loss", *sets]
    print("\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for name, (record, results) in outcomes.items():
        sizes = [f"{record.get(key, 0):,}" for key in ("examples", "tokens", "tokens_with_loss")]
        print("| " + " | ".join([name, *sizes, *map(cell, results.values())]) + " |")
    print("\nIntervals are 95%. Failures by cause:")
    for name, (_, results) in outcomes.items():
        causes = Counter(each.cause for own in results.values() for each in own if each.cause)
        print(f"{name}: " + ", ".join(f"{count} {cause}" for cause, count in causes.most_common()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--base", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=360_000, help="to train on, in the first stage")
    parser.add_argument("--sample", type=int, default=100, help="tasks from each test set")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    options = parser.parse_args()
    os.environ.update(KEEP_MEMORY, HF_HUB_DISABLE_TELEMETRY="1")
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // 2)))

    from huggingface_hub import snapshot_download

    if not Path(options.base).is_dir():
        wanted = ["config.json", "*_config.json", "tokenizer.json", "model*"]
        options.base = snapshot_download(options.base, allow_patterns=wanted)
    options.folder.mkdir(parents=True, exist_ok=True)
    make_data(options.folder / "data.jsonl", options.tokens, "worlds", "--steps")
    make_data(options.folder / "everyday.jsonl", budget_of("everyday", options.tokens), "everyday")
    outcomes = dict[str, Outcome]()
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for stage in STAGES:
            names = [name for name in stage if name in options.arms]
            outcomes |= zip(names, pool.map(partial(run_arm, options), names), strict=True)
    show({name: outcomes[name] for name in options.arms}, options.sets)


if __name__ == "__main__":
    main()

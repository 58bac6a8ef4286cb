"""The paper's comparison at a small size: one model untuned, tuned step-wise and tuned on blocks.

    python benchmarks/experiment.py FOLDER

It needs the `train` extra. Every stage keeps its work in FOLDER, so the same command goes on after a kill.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from hypertool.lab.report.summary import interval
from hypertool.lab.suites.compose import FAMILIES
from hypertool.lab.train.examples import read_examples, rows_of

LIMITS = {"max_description": 1000}  # Too little for the signatures, so blocks start by looking their tools up.
ARMS = {"untuned": "blocks", "steps": "steps", "blocks": "blocks"}  # Each with the mode that it is scored in.


def hypertool(*arguments):
    print("$ hypertool", *arguments, file=sys.stderr)
    done = subprocess.run([sys.executable, "-m", "hypertool", *map(str, arguments), "--json"], stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(f"hypertool {arguments[0]} ended with {done.returncode}.")
    return json.loads(done.stdout)


def within_budget(source, target, tokenizer, budget, longest):
    """Both arms take the same tasks in the same order, each as far as the budget goes."""
    lines, spent = [], 0
    for line, example in zip(source.read_text().splitlines(), read_examples(source), strict=True):
        lengths = [len(row.input_ids) for row in rows_of(example, tokenizer)]
        if max(lengths) > longest:
            continue
        if spent + sum(lengths) > budget:
            break
        lines.append(line + "\n")
        spent += sum(lengths)
    target.write_text("".join(lines))


def score(results):
    passed = sum(each["passed"] for each in results)
    return {"tasks": len(results), "passed": passed, "interval": interval(passed, len(results)) if results else None}


def cell(part):
    low, high = part["interval"] or (0, 1)
    return f"{part['passed']} of {part['tasks']} ({low:.0%} to {high:.0%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--base", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=800_000, help="to train on, in each arm")
    parser.add_argument("--trajectories", type=int, default=1000, help="to make; enough to fill --tokens")
    parser.add_argument("--sample", type=int, default=120, help="test tasks")
    parser.add_argument("--max-turns", type=int, default=8)
    options = parser.parse_args()

    from huggingface_hub import snapshot_download
    from transformers import AutoConfig, AutoTokenizer

    folder, base = options.folder, options.base
    if not Path(base).is_dir():
        base = snapshot_download(base, allow_patterns=["config.json", "*_config.json", "tokenizer.json", "model*"])
    tokenizer, longest = AutoTokenizer.from_pretrained(base), AutoConfig.from_pretrained(base).max_position_embeddings
    folder.mkdir(parents=True, exist_ok=True)
    (config := folder / "config.json").write_text(json.dumps({"mcpServers": {}, "hypertool": {"limits": LIMITS}}))
    making = ("--model", "reference", "--steps", "--count", options.trajectories, "--config", config)
    hypertool("synth", "compose", *making, "--out", folder / "data.jsonl")

    held_out, arms = {family.name for family in FAMILIES if family.held_out}, {}
    for arm, mode in ARMS.items():
        model, trained = base, {"examples": 0, "tokens": 0}
        if arm != "untuned":
            model, data = folder / f"{arm}-model", folder / f"{arm}-train.jsonl"
            source = folder / ("data.steps.jsonl" if arm == "steps" else "data.jsonl")
            within_budget(source, data, tokenizer, options.tokens, longest)
            trained = hypertool("train", data, "--base", base, "--out", model, "--batch", 2, "--learning-rate", 5e-4)
        scoring = ("--mode", mode, "--sample", options.sample, "--max-turns", options.max_turns, "--config", config)
        report = hypertool("bench", "compose", "--model", f"local:{model}", *scoring, "--out", folder / f"{arm}-bench")
        results = report["results"]
        arms[arm] = {
            "examples": trained["examples"],
            "tokens": trained["tokens"],
            "unseen_values": score([each for each in results if each["family"] not in held_out]),
            "unseen_families": score([each for each in results if each["family"] in held_out]),
            "all": score(results),
        }

    (folder / "experiment.json").write_text(json.dumps({"version": 1, "base": options.base, "arms": arms}, indent=2))
    print("| arm | examples | tokens | unseen values | unseen families | all |\n|---|---|---|---|---|---|")
    for arm, row in arms.items():
        scores = " | ".join(cell(row[part]) for part in ("unseen_values", "unseen_families", "all"))
        print(f"| {arm} | {row['examples']:,} | {row['tokens']:,} | {scores} |")
    passed = {arm: row["all"]["passed"] for arm, row in arms.items()}
    met = passed["blocks"] > 0 and passed["blocks"] >= max(3 * passed["untuned"], 1.5 * passed["steps"])
    print(f"\nThe target (blocks at 3x untuned and 1.5x step-wise) is {'met' if met else 'not met'}.")
    print("Intervals are 95%. This is a small model on synthetic servers, and not the paper's result.")


if __name__ == "__main__":
    main()

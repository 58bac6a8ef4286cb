"""`local:DIR`: a folder of Hugging Face weights, run in this process. Needs the `local` extra."""

import threading
from functools import lru_cache
from importlib.util import find_spec
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any

from hypertool.agent import text_protocol
from hypertool.agent.model import ContextOverflow, Message, Model, ModelError, Progress, Reply, Request, Usage
from hypertool.errors import ConfigError
from hypertool.portal import call_any

_MOST_OUTPUT, _LEAST_OUTPUT = 1024, 64
_LOOP_LENGTH, _LOOP_ROUNDS = 200, 3  # Characters, and how often they come.


def local_model(directory: str) -> Model:
    folder = Path(directory).expanduser().resolve()
    files = [folder / name for name in ("config.json", "adapter_config.json") if (folder / name).is_file()]
    if not files:
        raise ConfigError(f"local:{directory} must be a model's folder, but it has no config.json.")
    needed = ["torch", "transformers", *["peft"] * (files[0].name == "adapter_config.json")]
    if missing := [name for name in needed if not find_spec(name)]:
        raise ConfigError(
            f"local:DIR needs {' and '.join(missing)}. In HyperTool's folder, run: pip install '.[local]'"
            + " peft" * ("peft" in missing)
        )
    return _loaded(folder, files[0].stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _loaded(folder: Path, _written: int) -> Model:
    """Many agents share one copy of the weights."""
    return _Local(folder)


class _Local(Model):
    protocol = "text"

    def __init__(self, folder: Path) -> None:
        import transformers

        library: Any = transformers  # Its own hints don't describe the Auto classes.
        library.utils.logging.disable_progress_bar()
        self.name, self._one_at_a_time = f"local:{folder.name}", threading.Lock()
        self._last_turn: tuple[list[int], Any] = [], None  # Its tokens, and the model's cache of them.
        try:
            self._tokenizer = library.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            self._weights = library.AutoModelForCausalLM.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:
            raise ConfigError(f"Can't load the model in {folder}: {str(error).partition(chr(10))[0]}") from None
        if not self._tokenizer.chat_template:
            raise ConfigError(f"The model in {folder} has no chat template. Use an instruction-tuned one.")
        self._place_weights()
        self.context_tokens = getattr(self._weights.config, "max_position_embeddings", None) or self.context_tokens

    def _place_weights(self) -> None:
        import torch

        # Half precision is many times slower on most CPUs.
        self._weights = self._weights.to("cuda") if torch.cuda.is_available() else self._weights.float()

    async def complete(self, request: Request, progress: Progress) -> Reply:
        if request.tools:
            raise ModelError("local:DIR has no native tool calls. Use --protocol text.")
        abandoned = threading.Event()
        try:
            reply: Reply = await call_any(self._generate, request, abandoned)
        except RuntimeError as error:
            raise ModelError(f"{self.name} failed: {str(error).partition(chr(10))[0]}") from None
        finally:
            abandoned.set()
        progress.wrote(reply.message.text)
        return reply

    def _generate(self, request: Request, abandoned: threading.Event) -> Reply:
        import torch

        with self._one_at_a_time, torch.inference_mode():
            tokenizer = self._tokenizer
            prompt = tokenizer.apply_chat_template(
                request.chat()["messages"], add_generation_prompt=True, return_dict=True, return_tensors="pt"
            ).to(self._weights.device)
            length = prompt["input_ids"].shape[1]
            if (room := min(self.context_tokens - length, _MOST_OUTPUT)) < _LEAST_OUTPUT:
                raise ContextOverflow(
                    f"The conversation ({length:,} tokens) doesn't fit the context of {self.name} "
                    f"({self.context_tokens:,})."
                )

            def text_of(tokens: Any) -> str:
                return str(tokenizer.decode(tokens[0, length:], skip_special_tokens=True))

            def is_done(tokens: Any, *_: Any, **__: Any) -> Any:
                text = text_of(tokens)
                done = abandoned.is_set() or text_protocol.is_finished(text) or is_looping(text)
                return torch.tensor([done], device=tokens.device)

            cached, cache = self._already_read(prompt["input_ids"][0].tolist())
            output = self._weights.generate(
                **prompt,
                **({"cache": cache} if cached else {}),
                max_new_tokens=room,
                do_sample=False,
                stopping_criteria=[is_done],
                return_dict_in_generate=True,
            )
            self._keep(output.sequences[0].tolist(), output.cache)
            text, written = text_of(output.sequences), output.sequences.shape[1] - length
            is_cut = written >= room or is_looping(text)
            return Reply(Message("assistant", text), Usage(length, written, cached), truncated=is_cut)

    def _keep(self, tokens: list[int], cache: Any) -> None:
        """Only a plain cache can be cut back, and only where a position means the same at every length."""
        rope = getattr(self._weights.config, "rope_parameters", None) or {}
        kinds = {type(layer).__name__ for layer in getattr(cache, "layers", ())}
        if kinds == {"DynamicLayer"} and rope.get("rope_type") not in ("dynamic", "longrope"):
            self._last_turn = tokens[: cache.get_seq_length()], cache

    def _already_read(self, prompt: list[int]) -> tuple[int, Any]:
        """A prompt mostly repeats the last one, and reading it again would take most of a turn."""
        (tokens, cache), self._last_turn = self._last_turn, ([], None)
        shared = sum(1 for _ in takewhile(bool, map(eq, tokens, prompt[:-1])))
        if shared < len(tokens):
            cache.crop(shared - len(tokens))
        return shared, cache


def is_looping(text: str) -> bool:
    """Greedy decoding seldom leaves a loop, so the rest of such a reply isn't worth waiting for."""
    return text.count(text[-_LOOP_LENGTH:]) >= _LOOP_ROUNDS and len(text) > _LOOP_LENGTH

"""Writes a chat model with random weights, small enough to train in a test: one token a byte."""

import sys

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

TEMPLATE = """{% for m in messages %}<s>{{ m.role }}: {{ m.content }}</s>{% endfor %}\
{% if add_generation_prompt %}<s>assistant: {% endif %}"""

words = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
core = Tokenizer(models.BPE({word: number for number, word in enumerate(words)}, []))
core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE)
tokenizer.save_pretrained(sys.argv[1])
torch.manual_seed(0)
shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1}
config = LlamaConfig(vocab_size=len(words), max_position_embeddings=16384, bos_token_id=0, eos_token_id=1, **shape)
LlamaForCausalLM(config).save_pretrained(sys.argv[1])

"""Models by name. Each provider is imported only when it is named."""

from hypertool.agent.model import Model
from hypertool.errors import ConfigError


def model_named(name: str, base_url: str | None = None) -> Model:
    provider, _, rest = name.partition(":") if isinstance(name, str) else ("", "", "")
    if provider == "openai" and rest:
        from hypertool.agent.providers.openai import OpenAI

        return OpenAI(rest, base_url)
    if provider == "anthropic" and rest:
        from hypertool.agent.providers.anthropic import Anthropic

        return Anthropic(rest, base_url)
    if provider == "local" and rest:
        from hypertool.agent.providers.local import local_model

        if base_url:
            raise ConfigError("local:DIR runs in this process and takes no base URL. For a server, use openai:NAME.")
        return local_model(rest)
    raise ConfigError(f"The model is openai:NAME (any compatible endpoint), anthropic:NAME or local:DIR, not {name!r}.")

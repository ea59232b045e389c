"""Clients for OpenAI-compatible endpoints."""

import os
from typing import TYPE_CHECKING

from memadapters.errors import ConfigError

if TYPE_CHECKING:
    from openai import OpenAI


def openai_client(base_url: str | None, api_key_env: str, *, timeout: float, max_retries: int) -> "OpenAI":
    from openai import OpenAI

    base_url = base_url or os.environ.get("OPENAI_BASE_URL")
    api_key = os.environ.get(api_key_env)
    if not api_key and not base_url:
        raise ConfigError(f"{api_key_env} isn't set. Export the key, or set base_url to a local endpoint.")
    # Local servers need no key, but the client insists on one.
    return OpenAI(base_url=base_url, api_key=api_key or "unused", timeout=timeout, max_retries=max_retries)

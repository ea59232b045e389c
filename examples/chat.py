"""A chat that remembers you between runs. Its config file alone chooses the backend.

python examples/chat.py --base-url http://127.0.0.1:8000/v1 --model NAME
"""

import argparse
import os
import sys
from pathlib import Path

from openai import OpenAI

from memadapters import MemoryLayer

parser = argparse.ArgumentParser(description="Type a message on each line. End with Ctrl-D.")
parser.add_argument("--base-url", required=True, help="any OpenAI-compatible endpoint")
parser.add_argument("--model", required=True)
parser.add_argument("--config", default=Path(__file__).with_name("memadapters.toml"))
parser.add_argument("--user", default="default")
args = parser.parse_args()

client = OpenAI(base_url=args.base_url, api_key=os.environ.get("OPENAI_API_KEY", "unused"))
messages = [{"role": "system", "content": "Answer in one short sentence."}]

with MemoryLayer.from_config(args.config) as layer:
    print(parser.description, file=sys.stderr)
    for line in filter(None, map(str.strip, sys.stdin)):
        turn = {"role": "user", "content": line}
        request = layer.prepare([*messages, turn], user_id=args.user)
        response = client.chat.completions.create(model=args.model, messages=request, max_tokens=128)
        reply = response.choices[0].message
        layer.ingest([turn], user_id=args.user)
        messages += [turn, {"role": "assistant", "content": reply.content}]
        print(reply.content, flush=True)

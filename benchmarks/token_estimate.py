"""Compares the default token estimate with real tokenizers, on the gate's model-written corpus."""

import json
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from memadapters.recall.tokens import estimate_tokens

CORPUS = Path(__file__).parent / "gate" / "corpus"
FILES = {
    "English": "personal",
    "Spanish": "spanish",
    "Arabic": "arabic",
    "Persian": "persian",
    "Chinese": "chinese",
}
MODELS = ("HuggingFaceTB/SmolLM2-1.7B-Instruct", "openai-community/gpt2", "FacebookAI/xlm-roberta-base")


def sentences(value):
    if isinstance(value, str):
        if len(value.encode()) > 24:
            yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from sentences(item)


def main():
    tokenizers = [Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")) for model in MODELS]
    print("estimate / true count", *MODELS, sep=" | ")
    for language, name in FILES.items():
        lines = (CORPUS / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
        text = " ".join(sentences([json.loads(line) for line in lines if line.strip()]))
        ratios = (estimate_tokens(text) / len(tokenizer.encode(text).ids) for tokenizer in tokenizers)
        print(language, *(f"{ratio:.2f}" for ratio in ratios), sep=" | ")


if __name__ == "__main__":
    main()

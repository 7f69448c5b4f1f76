"""Trains small models on the texts on standard input, and prints the "model" of each one's tokenizer.json."""

import json
import os
import sys

os.environ["TOKENIZERS_PARALLELISM"] = "false"

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

TEXTS = json.load(sys.stdin.buffer)
COMMON = {"vocab_size": 900, "show_progress": False}
SPECIAL = ["<unk>", "<s>", "</s>"]
BYTES = [f"<0x{b:02X}>" for b in range(256)]


def train(model, pre_tokenizer, trainer, special=SPECIAL, **options):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.train_from_iterator(TEXTS, trainer(special_tokens=special, **COMMON, **options))
    return json.loads(tokenizer.to_str())["model"]


byte_level, metaspace, words = pre_tokenizers.ByteLevel(), pre_tokenizers.Metaspace(), pre_tokenizers.Whitespace()
bpe, few = trainers.BpeTrainer, {"limit_alphabet": 120}
alphabet = {"initial_alphabet": byte_level.alphabet()}
affixes = {"continuing_subword_prefix": "@@", "end_of_word_suffix": "</w>"}
unigram = train(models.Unigram(), metaspace, trainers.UnigramTrainer, unk_token="<unk>")
by_bytes = train(models.BPE(), byte_level, bpe, **alphabet)
json.dump(
    {
        "bytes": by_bytes,
        "bytes whole": {**by_bytes, "ignore_merges": True, "merges": by_bytes["merges"][:300]},
        "bytes with gaps": train(models.BPE(), byte_level, bpe, limit_alphabet=90),
        "bytes with suffix": train(
            models.BPE(unk_token="<unk>"), byte_level, bpe, end_of_word_suffix="</w>", **alphabet
        ),
        "fallback": train(
            models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True), metaspace, bpe, SPECIAL + BYTES, **few
        ),
        "fused": train(models.BPE(unk_token="<unk>", fuse_unk=True), metaspace, bpe, **few),
        "affixes": train(models.BPE(unk_token="<unk>"), words, bpe, **affixes, **few),
        "unigram": unigram,
        "unigram fallback": {**unigram, "byte_fallback": True, "vocab": unigram["vocab"] + [[b, 0.0] for b in BYTES]},
        "wordpiece": train(
            models.WordPiece(unk_token="<unk>", max_input_chars_per_word=12), words, trainers.WordPieceTrainer, **few
        ),
        "wordlevel": train(models.WordLevel(unk_token="<unk>"), words, trainers.WordLevelTrainer),
    },
    sys.stdout,
)

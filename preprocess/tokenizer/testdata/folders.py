"""Records in folders.json what AutoTokenizer of transformers 5 gives for edited copies of real models' folders.

Run it in this folder. folders_test.go makes the same edits. With --many it records more texts, for a run by hand.
"""

import json
import shutil
import sys
import tempfile
import zlib
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from transformers import AutoTokenizer

CONFIG, SPECIAL, ADDED, MODEL, FILE = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "config.json",
    "tokenizer.json",
)
MINI, RERANK = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
MPNET, NER = "sentence-transformers/all-mpnet-base-v2", "dslim/bert-base-NER"
GPT2, ROBERTA, SMOL = "openai-community/gpt2", "FacebookAI/roberta-base", "HuggingFaceTB/SmolLM2-135M-Instruct"
T5, FLAN, XLMR = "google-t5/t5-small", "google/flan-t5-small", "FacebookAI/xlm-roberta-base"
MODERN, BART = "answerdotai/ModernBERT-base", "facebook/bart-large-mnli"
SPM = "spm.model"

TEXTS = [
    ["The Parcel left Zürich, à 中国人!  It's  2024 . Isn't it ? They 're ``here''\n"],
    [" a [SEP] b <mask> c </s><s> [MASK]<pad> <unk> <extra_id_7> <|im_end|><|endoftext|> <s>NOTUSED"],
    ["New_Word new_word x<new>y <NEW> <one> <two>  <img> ﬁve e\u0301"],
    ["how long", "Three days."],
]
CUT = 12  # the length to which the first text is also cut

Edits = dict[str, dict[str, Any] | None]  # by file, the keys to set; None removes the file, and DROP a key
DROP = "(removed)"


def config(**keys: Any) -> Edits:
    return {CONFIG: keys}


def as_class(name: str, **keys: Any) -> Edits:
    return config(tokenizer_class=name + "Tokenizer", **keys)


def token(content: str, **options: Any) -> dict[str, Any]:
    return {"content": content, **options}


def typed(content: str, **options: Any) -> dict[str, Any]:
    return token(content, **options) | {"__type": "AddedToken"}


GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}
ROBERTA_TOKENS = {"cls_token": "<s>", "sep_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}
T5_TOKENS = {"cls_token": "<pad>", "sep_token": "</s>", "unk_token": "<unk>", "pad_token": "<pad>"}
LISTED = {"30522": token("New_Word"), "30523": token("<new>", special=True), "102": token("[SEP]", lstrip=True)}
BERT_TO_BERT = {"model_type": "encoder-decoder", "encoder": {"model_type": "bert"}, "decoder": {"model_type": "bert"}}
# Transformers 4 saved whatever from_pretrained was given.
PASSED_ON = {"use_auth_token": True, "force_download": True, "from_tf": True, "from_pt": True, "num_labels": 3}
PASSED_ON |= {"problem_type": "regression", "max_seq_length": 5, "is_split_into_words": True}
PASSED_ON |= {"return_special_tokens_mask": True, "return_overflowing_tokens": True}
REAL = [MINI, RERANK, MPNET, NER, GPT2, ROBERTA, SMOL, T5, FLAN, XLMR, MODERN, "google-bert/bert-base-cased"]
CASES: list[tuple[str, Edits]] = [
    *((model, {}) for model in REAL),
    ("distilbert/distilbert-base-uncased-finetuned-sst-2-english", {}),
    # Settings that override tokenizer.json.
    (MINI, config(do_lower_case=False)),
    (MINI, config(strip_accents=False, tokenize_chinese_chars=False)),
    (MINI, config(do_lower_case=False, strip_accents=True)),
    (MINI, {CONFIG: {"do_lower_case": DROP}, FILE: {"normalizer": {"type": "NFC"}, "post_processor": None}}),
    (MINI, config(split_special_tokens=True, truncation_side="left", model_max_length=77)),
    (MINI, config(model_max_length=DROP, do_basic_tokenize=False, never_split=["Zürich"], max_length=5)),
    (MINI, {FILE: {"truncation": {"max_length": 9, "strategy": "OnlySecond", "direction": "Left", "stride": 0}}}),
    (MINI, config(do_lower_case=False, **GENERIC)),
    (MINI, config(**PASSED_ON)),
    (MINI, {SPECIAL: {"do_lower_case": False, "cls_token": "[unused1]"}}),
    (MPNET, {CONFIG: {"do_lower_case": False}, FILE: None, SPECIAL: None}),
    (GPT2, config(add_prefix_space=True, add_bos_token=True, add_eos_token=True)),
    (GPT2, config(clean_up_tokenization_spaces=True, padding_side="left", pad_token="<pad>")),
    (GPT2, config(add_prefix_space=True, **GENERIC)),
    (ROBERTA, config(add_prefix_space=True)),
    (ROBERTA, config(trim_offsets=False)),
    (XLMR, config(add_prefix_space=False, clean_up_tokenization_spaces=True)),
    (FLAN, config(split_special_tokens=True)),
    # Whether there are token_type_ids, and the choice of a class.
    (RERANK, config(model_input_names=["input_ids", "attention_mask"])),
    (RERANK, as_class("DistilBert")),
    (RERANK, config(tokenizer_class="TokenizersBackend")),
    (RERANK, config(model_input_names=["input_ids", "token_type_ids"], **GENERIC)),
    (RERANK, {CONFIG: {"tokenizer_class": DROP}, MODEL: {"tokenizer_class": "DistilBertTokenizerFast"}}),
    (RERANK, {CONFIG: {"tokenizer_class": DROP}, MODEL: None}),
    (RERANK, {CONFIG: {"do_lower_case": False}, MODEL: {"model_type": "modernbert"}}),
    (RERANK, {CONFIG: {"tokenizer_class": DROP, "do_lower_case": False}, MODEL: BERT_TO_BERT}),
    (RERANK, as_class("Electra", do_lower_case=False)),
    (RERANK, as_class("ConvBert", do_lower_case=False)),
    (RERANK, as_class("DPRQuestionEncoder", do_lower_case=False)),
    (SMOL, as_class("Llama")),
    (FLAN, as_class("MT5")),
    # Added tokens, in each of the files.
    (MINI, {ADDED: {"<two>": 30523, "New_Word": 30522}}),
    (MINI, {ADDED: {"<new>": 30522}, CONFIG: {"additional_special_tokens": ["<new>", "<one>"]}}),
    (MINI, {ADDED: {"<new>": 30522}, SPECIAL: {"additional_special_tokens": ["<new>", "<one>"]}}),
    (MINI, {SPECIAL: {"additional_special_tokens": ["<one>"]}, CONFIG: {"additional_special_tokens": ["<two>"]}}),
    (MINI, {SPECIAL: {"extra_special_tokens": ["<one>"]}, CONFIG: {"extra_special_tokens": ["<two>"]}}),
    (MINI, {SPECIAL: {"bos_token": token("<new>", single_word=True), "eos_token": token("<two>", rstrip=True)}}),
    (MINI, config(image_token="<img>", extra_special_tokens={"b_token": "<two>", "a_token": "<one>"})),
    (MINI, config(bos_token=typed("<new>", normalized=True), eos_token=typed("<one>", lstrip=True))),
    (MINI, {CONFIG: {"added_tokens_decoder": LISTED}, ADDED: {"<one>": 30524}}),
    (MINI, {CONFIG: {"added_tokens_decoder": LISTED, "extra_special_tokens": ["<two>"]} | GENERIC}),
    (NER, {ADDED: {"New_Word": 28996, "<new>": 28997}, SPECIAL: {"bos_token": "<new>"}}),
    (T5, config(additional_special_tokens=DROP, extra_ids=3, added_tokens_decoder={})),
    # The other classes, on vocabularies of their type.
    (ROBERTA, as_class("Deberta", **ROBERTA_TOKENS)),
    (ROBERTA, as_class("Bart", add_prefix_space=True)),
    (ROBERTA, as_class("GPTNeoX", add_bos_token=True, pad_token="<pad>")),
    (ROBERTA, as_class("Qwen2")),
    (SMOL, as_class("Qwen3_5", add_prefix_space=True)),
    (FLAN, as_class("Albert", **T5_TOKENS)),
    (FLAN, as_class("Albert", keep_accents=True, do_lower_case=False, **T5_TOKENS) | {FILE: {"post_processor": None}}),
    (FLAN, as_class("DebertaV2", **T5_TOKENS)),
    (FLAN, as_class("DebertaV2", do_lower_case=True, split_by_punct=True, **T5_TOKENS) | {FILE: {"normalizer": None}}),
    (XLMR, as_class("Camembert", added_tokens_decoder={})),
]

LETTERS = "▁abcdefghilnorstwyT.,'"
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def bpe(tokens: list[str], merges: list[str], **options: Any) -> Edits:
    vocab = {text: i for i, text in enumerate(tokens + [merge.replace(" ", "") for merge in merges])}
    model = {"type": "BPE", "vocab": vocab, "merges": merges, **options}
    parts = dict.fromkeys(["pre_tokenizer", "post_processor", "decoder"])
    return {FILE: {"model": model, "added_tokens": [], **parts}}


PIECES = bpe(["<unk>", "<s>", "</s>", *LETTERS, *BYTES], ["▁ l", "h e", "▁ ▁", "o n"])
WORDS = bpe(["<|startoftext|>", "<|endoftext|>", *LETTERS, *(c + "</w>" for c in LETTERS)], ["t h", "th e</w>"])
CASES += [
    (GPT2, PIECES | as_class("Llama")),
    (GPT2, PIECES | as_class("Llama", legacy=True)),
    (GPT2, PIECES | as_class("Llama", add_prefix_space=False)),
    (GPT2, PIECES | as_class("Gemma")),
    (GPT2, WORDS | as_class("CLIP")),
]


def family(model_type: str, name: str, **keys: Any) -> Edits:
    return {MODEL: {"model_type": model_type}} | config(tokenizer_class=name, **keys)


def around(before: list[int], after: list[int]) -> Edits:
    """A post-processor that puts some ids around each text."""

    def text(name: str, type_id: int) -> list[dict[str, Any]]:
        ends = [[{"SpecialToken": {"id": str(i), "type_id": type_id}} for i in ids] for ids in (before, after)]
        return [*ends[0], {"Sequence": {"id": name, "type_id": type_id}}, *ends[1]]

    special = {str(i): {"id": str(i), "ids": [i], "tokens": [str(i)]} for i in before + after}
    layout = {"single": text("A", 0), "pair": text("A", 0) + text("B", 1), "special_tokens": special}
    return {FILE: {"post_processor": {"type": "TemplateProcessing", **layout}}}


# Folders with the settings of the decoders and the newer encoders, on vocabularies of their type.
CHAT = {"chat_template": "{{ messages }}<|im_end|>", "model_max_length": 1000000000000000019884624838656}
QWEN = {"add_bos_token": False, "bos_token": None, "unk_token": None, "errors": "replace", "extra_special_tokens": {}}
LLAMA = {"add_bos_token": True, "add_eos_token": True, "add_prefix_space": None, "pad_token": None} | CHAT
LLAMA |= {"sp_model_kwargs": {}, "spaces_between_special_tokens": False, "use_default_system_prompt": False}
GEMMA = {"boi_token": "<img>", "extra_special_tokens": {"boi_token": "<img>"}, "processor_class": "Gemma3Processor"}
SPACES = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
FRAMED = {FILE: (PIECES[FILE] or {}) | (around([1], [2])[FILE] or {}) | {"pre_tokenizer": SPACES}}
DEBERTA = {"vocab_type": "spm", "additional_special_tokens": DROP, "extra_ids": DROP, "added_tokens_decoder": DROP}
ONLY_SPM: Edits = {FILE: None, SPECIAL: None, SPM: {}}
CASES += [
    (BART, {}),
    (SMOL, family("qwen3", "Qwen2Tokenizer", padding_side="left", fix_mistral_regex=True, **QWEN) | around([], [0])),
    (SMOL, family("qwen2", "LlamaTokenizerFast", add_bos_token=True) | around([1], [])),
    (SMOL, family("llama", "PreTrainedTokenizerFast", pad_token=DROP, **CHAT) | around([1], []) | {SPECIAL: None}),
    (GPT2, FRAMED | family("llama", "LlamaTokenizer", legacy=False, **LLAMA)),
    (GPT2, FRAMED | family("mistral", "LlamaTokenizer", legacy=True, **LLAMA)),
    (GPT2, FRAMED | family("gemma3_text", "GemmaTokenizer", **GEMMA, **LLAMA)),
    (GPT2, FRAMED | family("modernbert", "PreTrainedTokenizerFast", add_bos_token=True, mask_token="<mask>")),
    (MINI, family("nomic_bert", "BertTokenizer", model_max_length=8192)),
    (RERANK, family("gte", "BertTokenizer", max_length=8000, model_max_length=32768, pad_to_multiple_of=None)),
    (XLMR, family("new", "XLMRobertaTokenizer", model_max_length=32768)),
    (FLAN, family("deberta-v2", "DebertaV2Tokenizer", **DEBERTA, **T5_TOKENS) | ONLY_SPM),
    (FLAN, family("deberta-v2", DROP, **DEBERTA, **T5_TOKENS, mask_token="[MASK]", do_lower_case=True) | ONLY_SPM),
    (FLAN, as_class("DebertaV2", **DEBERTA, **T5_TOKENS | {"sep_token": "<pad>", "eos_token": "<pad>"}) | ONLY_SPM),
]


def make_folder(folder: Path, model: str, edits: Edits) -> list[str]:
    """Copies and edits a model's files, and returns the names of those that it has."""
    copied = []
    for name in (CONFIG, SPECIAL, ADDED, MODEL, FILE, "vocab.txt"):
        try:
            shutil.copyfile(hf_hub_download(model, name), folder / name)
            copied.append(name)
        except EntryNotFoundError:
            continue
    for name, keys in edits.items():
        path = folder / name
        if keys is None:
            path.unlink()
            continue
        if name == SPM:  # T5's, under DeBERTa's name
            shutil.copyfile(hf_hub_download(model, "spiece.model"), path)
            continue
        content = (json.loads(path.read_text()) if path.exists() else {}) | keys
        path.write_text(json.dumps({key: value for key, value in content.items() if value != DROP}))
    return copied


def answer(tokenizer: Any, texts: list[str]) -> dict[str, Any]:
    e = tokenizer(*texts, return_offsets_mapping=True)
    ids = e["input_ids"]
    rest = [*e.get("token_type_ids", [0] * len(ids)), *(at for span in e["offset_mapping"] for at in span)]
    decoded = tokenizer.decode(ids) + "|" + tokenizer.decode(ids, skip_special_tokens=True)
    return {
        "IDs": " ".join(map(str, ids)),
        "TypeIDsAndOffsets": zlib.crc32(" ".join(map(str, rest)).encode()),
        "Decoded": zlib.crc32(decoded.encode()),
    }


def record(model: str, edits: Edits) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        files = make_folder(Path(folder), model, edits)
        tokenizer = AutoTokenizer.from_pretrained(folder)
    return {
        "Model": model,
        "Files": files,
        "Edits": edits,
        "MaxLength": tokenizer.model_max_length if tokenizer.model_max_length < 1e9 else 0,
        "PadsLeft": tokenizer.padding_side == "left",
        "Pad": tokenizer.pad_token_id,
        "Cut": tokenizer(*TEXTS[0], truncation=True, max_length=CUT)["input_ids"],
        "Answers": [answer(tokenizer, texts) for texts in TEXTS],
    }


if "--many" in sys.argv:
    TEXTS += [[line] for line in Path("sentences.txt").read_text().splitlines()]
    TEXTS += [[text[start:]] for (text,) in TEXTS[:3] for start in range(1, len(text))]
lines = ",\n".join(json.dumps(record(*case), ensure_ascii=False, separators=(",", ":")) for case in CASES)
Path("folders.json").write_text(f'{{"Texts": {json.dumps(TEXTS)}, "CutTo": {CUT}, "Cases": [\n{lines}\n]}}\n')

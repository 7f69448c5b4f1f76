"""Saves tiny mmBERT folders, and records the answers of those and of ModernBERT-base to texts.

Run it from any folder, with torch, transformers 5 and sentence-transformers 6 installed.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import generate
import modernbert
import texts
import tokenizers
import transformers
from sentence_transformers import SentenceTransformer

MODELS = generate.TESTDATA / "models"
SPECIAL = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>"]
# These are in mmBERT's config.json, and not in ModernBERT's.
MMBERT = {
    "pad_token_id": 0,
    "eos_token_id": 1,
    "cls_token_id": 1,
    "sep_token_id": 1,
    "bos_token_id": 2,
    "mask_token_id": 4,
    "classifier_pooling": "mean",
    "position_embedding_type": "sans_pos",
    "layer_norm_eps": 1e-5,
}


def gemma_tokenizer() -> Any:
    """Returns a tokenizer of mmBERT's sort: pairs of characters are merged, and an unknown one becomes its bytes."""
    trained = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    trained.normalizer = tokenizers.normalizers.Replace(" ", "▁")
    trained.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    reserved = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=420, special_tokens=reserved, show_progress=False)
    trained.train_from_iterator([texts.LONG], trainer)
    trained.post_processor = tokenizers.processors.TemplateProcessing(
        "<bos> $A <eos>", "<bos> $A <eos> $B <eos>", [("<bos>", 2), ("<eos>", 1)]
    )
    saved = json.loads(trained.to_str())
    del saved["added_tokens"][len(SPECIAL) :]  # the bytes are only in the vocabulary
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(json.dumps(saved)),
        **dict(zip(["pad_token", "eos_token", "bos_token", "unk_token", "mask_token"], SPECIAL, strict=True)),
        cls_token="<bos>",
        sep_token="<eos>",
        model_max_length=96,
        model_input_names=["input_ids", "attention_mask"],
    )


def save(name: str, head: str, labels: list[str], **options: Any) -> Path:
    folder = MODELS / name
    shutil.rmtree(folder, ignore_errors=True)
    tokenizer = gemma_tokenizer()
    tokenizer.save_pretrained(folder)
    path = folder / "tokenizer.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()), ensure_ascii=False) + "\n", encoding="utf-8")

    sizes = {"vocab_size": len(tokenizer), "max_position_embeddings": 96, "id2label": dict(enumerate(labels))}
    modernbert.random_model(head, **MMBERT | sizes | options).save_pretrained(folder)
    modernbert.respell(folder)
    return folder


def write_tiny() -> None:
    thetas = {"global_rope_theta": 50.0, "local_rope_theta": 50.0}  # mmBERT has one for all layers
    folder = save("mmbert-classifier", "sequence", ["sad", "calm", "glad"], **thetas)
    generate.write_answers(folder.name, generate.classify(str(folder)))
    folder = save("mmbert-reranker", "sequence", ["LABEL_0"], classifier_pooling="cls", **thetas)
    generate.write_answers(folder.name, generate.rerank(str(folder)))
    folder = save("mmbert-ner", "token", ["O", "B-PER", "I-PER"], **thetas)
    generate.write_answers(folder.name, generate.tag(str(folder)))


def write_longest() -> None:
    """Records a text that is cut to the model's 8,192 tokens. Its numbers keep its parts from being alike."""
    text = "".join(f"{day * day}. {texts.WEATHER if day % 3 else texts.STORY}" for day in range(128))
    model = SentenceTransformer("answerdotai/ModernBERT-base")
    assert len(model.tokenizer(text)["input_ids"]) > model.max_seq_length == 8192
    generate.write_answers("ModernBERT-base-8192", [({"text": text}, {"embedding": model.encode(text).tolist()})])


if __name__ == "__main__":
    write_tiny()
    write_longest()

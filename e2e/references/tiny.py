"""Saves models of a few kilobytes with random weights, for what no small hub model covers."""

import json
import shutil
from pathlib import Path
from typing import Any

import texts
import tokenizers
import torch
import transformers
from sentence_transformers import SentenceTransformer, models

HEADS = {
    "embedding": transformers.AutoModel,
    "sequence": transformers.AutoModelForSequenceClassification,
    "token": transformers.AutoModelForTokenClassification,
    "qa": transformers.AutoModelForQuestionAnswering,
}


def rounded(value: Any) -> Any:
    """Returns a JSON value with the digits that the tests can use."""
    return json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 5))


def random_model(family: str, head: str, **options: Any) -> Any:
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes["hidden_dim" if family == "distilbert" else "intermediate_size"] = 12
    torch.manual_seed(0)
    model = HEADS[head].from_config(transformers.AutoConfig.for_model(family, **sizes | options)).eval()
    # A new model has zero biases and tiny weights, which would hide most mistakes.
    for name, parameter in model.named_parameters():
        scales_a_norm = "norm" in name.lower() and name.endswith("weight")
        parameter.data.normal_(1 if scales_a_norm else 0, 0.2 if parameter.dim() == 1 else 0.5)
    return model


def save_encoder(folder: Path, model: Any, longest: int, **saving: Any) -> None:
    """Saves a model, and in answers.json its outputs for some rows of ids, the longest that it takes too."""
    shutil.rmtree(folder, ignore_errors=True)
    model.save_pretrained(folder, **saving)
    cases = []
    for length, masked in [(longest, 0), (1, 0), (5, 0), (9, 2)]:
        row = {"input_ids": torch.randint(16, (length,)), "attention_mask": (torch.arange(length) >= masked).long()}
        if getattr(model.config, "type_vocab_size", 0):
            row["token_type_ids"] = torch.randint(model.config.type_vocab_size, (length,))
        with torch.no_grad():
            outputs = model.float()(**{name: ids[None] for name, ids in row.items()})
        outputs = {name: t.flatten().tolist() for name, t in outputs.items() if name != "pooler_output"}
        cases.append({"inputs": {name: ids.tolist() for name, ids in row.items()}, "outputs": rounded(outputs)})
    (folder / "answers.json").write_text(json.dumps(cases) + "\n", encoding="utf-8")


def save_encoders(root: Path) -> None:
    """Saves each family with each head, and each way to store weights."""
    for family in ["bert", "distilbert", "roberta", "xlm-roberta", "mpnet"]:
        for head in HEADS:
            # MPNet tells distances apart up to 128.
            longest = 140 if (family, head) == ("mpnet", "qa") else 12
            positions = longest if family in ("bert", "distilbert") else longest + 2
            labels = {} if head == "qa" else {"num_labels": 3}
            model = random_model(family, head, vocab_size=16, max_position_embeddings=positions, **labels)
            save_encoder(root / f"{family}-{head}", model, longest)

    small = {"vocab_size": 16, "max_position_embeddings": 12}
    save_encoder(root / "f16-relu", random_model("bert", "embedding", hidden_act="relu", **small).half(), 12)
    save_encoder(root / "bf16-tanh", random_model("bert", "embedding", hidden_act="gelu_new", **small).bfloat16(), 12)
    save_encoder(
        root / "sharded", random_model("bert", "sequence", layer_norm_eps=0.1, **small), 12, max_shard_size="3KB"
    )
    model = random_model("bert", "sequence", **small)
    old_names = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): weight
        for name, weight in model.state_dict().items()
    }
    save_encoder(root / "gamma-beta", model, 12, state_dict=old_names)


def trained_tokenizer(family: str, folder: Path) -> Any:
    corpus = [texts.LONG, *texts.NAMES, *texts.TEXTS]
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    if family == "bert":
        trained = tokenizers.BertWordPieceTokenizer(lowercase=False)
        trained.train_from_iterator(corpus, vocab_size=200, show_progress=False)
        trained.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
        wrapper, options = transformers.BertTokenizerFast, {"do_lower_case": False}
    elif family == "roberta":
        trained = tokenizers.ByteLevelBPETokenizer()
        trained.train_from_iterator(corpus, vocab_size=400, special_tokens=special, show_progress=False)
        trained.post_processor = tokenizers.processors.RobertaProcessing(
            ("</s>", 2), ("<s>", 0), add_prefix_space=False
        )
        wrapper, options = transformers.RobertaTokenizerFast, {}
    else:
        trained = tokenizers.SentencePieceUnigramTokenizer()
        trained.train_from_iterator(
            corpus, vocab_size=200, special_tokens=special, unk_token="<unk>", show_progress=False
        )
        # As transformers 5 builds it, whatever the file says.
        trained.normalizer = None
        splitters = tokenizers.pre_tokenizers
        trained.pre_tokenizer = splitters.Sequence([splitters.WhitespaceSplit(), splitters.Metaspace()])
        trained.post_processor = tokenizers.processors.TemplateProcessing(
            "<s> $A </s>", "<s> $A </s> </s> $B </s>", [("<s>", 0), ("</s>", 2)]
        )
        wrapper, options = transformers.XLMRobertaTokenizerFast, {}
    trained.save(str(folder / "tokenizer.json"))
    return wrapper(tokenizer_file=str(folder / "tokenizer.json"), model_max_length=96, **options)


def save_pipeline(folder: Path, family: str, head: str, labels: list[str], **options: Any) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    tokenizer = trained_tokenizer(family, folder)
    tokenizer.save_pretrained(folder)
    if labels:
        options["id2label"] = dict(enumerate(labels))
    random_model(family, head, vocab_size=len(tokenizer), max_position_embeddings=98, **options).save_pretrained(folder)


def save_pipelines(root: Path) -> None:
    """Saves models with their tokenizers, as a user's own folders would hold them."""
    tags = ["O", "B-PER", "I-PER", "I-LOC", "S-DATE"]
    save_pipeline(root / "roberta-ner", "roberta", "token", tags)
    save_pipeline(root / "roberta-qa", "roberta", "qa", [])
    save_pipeline(root / "xlm-roberta-ner", "xlm-roberta", "token", tags)
    save_pipeline(root / "xlm-roberta-reranker", "xlm-roberta", "sequence", ["LABEL_0"])
    awkward = ["${HOME} costs $$5", 'no: "1", #2', "null"]
    save_pipeline(root / "multi-label", "bert", "sequence", awkward, problem_type="multi_label_classification")

    folder = root / "prompted"
    save_pipeline(folder, "roberta", "embedding", [])
    SentenceTransformer(
        modules=[models.Transformer(str(folder), max_seq_length=80, do_lower_case=True), models.Pooling(8, "cls")],
        prompts={"query": "Find ${THIS} {text} {{now}}: ", "document": 'A "$5" text:\n'},
        default_prompt_name="document",
    ).save(str(folder), create_model_card=False)

    for name in ["vocab.json", "merges.txt", "vocab.txt", "special_tokens_map.json"]:
        for unused in root.glob(f"*/{name}"):
            unused.unlink()
    for path in root.glob("*/tokenizer.json"):
        path.write_text(json.dumps(json.loads(path.read_bytes()), ensure_ascii=False) + "\n", encoding="utf-8")

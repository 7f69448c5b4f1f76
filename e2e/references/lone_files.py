"""Saves ONNX files of scikit-learn and of plain PyTorch, and the answers of those libraries.

Run it from any folder, with scikit-learn 1.8, skl2onnx, torch, transformers 5 and onnxscript installed.
"""

import shutil
from typing import Any

import exports
import generate
import numpy as np
import texts
import torch
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, Int64TensorType, StringTensorType
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

FOLDER = generate.TESTDATA / "onnx"
IRIS = load_iris()
FLOWERS = IRIS.data.astype(np.float32)
SPECIES = IRIS.target_names[IRIS.target]
SOME_FLOWERS = FLOWERS[::19]


def save(name: str, graph: Any, rows: list[generate.Row], **answers: Any) -> None:
    """Saves a graph, and for each of its outputs the answers to the rows."""
    (FOLDER / f"{name}.onnx").write_bytes(graph.SerializeToString())
    record(name, rows, **answers)


def record(name: str, rows: list[generate.Row], **answers: Any) -> None:
    lists = {output: np.asarray(values).tolist() for output, values in answers.items()}
    generate.write_answers(name, [(row, {key: lists[key][i] for key in lists}) for i, row in enumerate(rows)])


def by_class(model: Any, rows: Any) -> list[dict[str, float]]:
    return [dict(zip(map(str, model.classes_), scores.tolist(), strict=True)) for scores in model.predict_proba(rows)]


def save_matrix_models() -> None:
    rows = [{"X": flower.tolist()} for flower in SOME_FLOWERS]
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(FLOWERS, SPECIES)
    answers = {"output_label": model.predict(SOME_FLOWERS), "output_probability": by_class(model, SOME_FLOWERS)}
    save("sklearn-zipmap", to_onnx(model, FLOWERS[:1]), rows, **answers)

    model = RandomForestClassifier(3, max_depth=3, random_state=0).fit(FLOWERS, IRIS.target)
    answers = {"label": model.predict(SOME_FLOWERS), "probabilities": model.predict_proba(SOME_FLOWERS)}
    save("sklearn-forest", to_onnx(model, FLOWERS[:1], options={"zipmap": False}), rows, **answers)

    model = LinearRegression().fit(FLOWERS, IRIS.target)
    save("sklearn-regressor", to_onnx(model, FLOWERS[:1]), rows, variable=model.predict(SOME_FLOWERS))

    model = RandomForestRegressor(2, max_depth=3, random_state=0).fit(FLOWERS, FLOWERS[:, :2])
    save("sklearn-two-targets", to_onnx(model, FLOWERS[:1]), rows, variable=model.predict(SOME_FLOWERS))


def save_table_model() -> None:
    table = np.array([[20.5 + i * 3, i % 4, ["Oslo", "São Paulo", "Kyoto"][i % 3]] for i in range(12)], dtype=object)
    columns = ColumnTransformer(
        [("real", StandardScaler(), [0]), ("whole", OneHotEncoder(), [1]), ("name", OneHotEncoder(), [2])]
    )
    model = make_pipeline(columns, LogisticRegression()).fit(table, [i * i % 5 > 1 for i in range(12)] * np.array(1))
    types = [
        ("age", FloatTensorType([None, 1])),
        ("rooms", Int64TensorType([None, 1])),
        ("home town", StringTensorType([None, 1])),
    ]
    rows = [{"age": age, "rooms": rooms, "home_town": town} for age, rooms, town in table]
    answers = {"output_label": model.predict(table), "output_probability": by_class(model, table)}
    save("sklearn-table", to_onnx(model, initial_types=types), rows, **answers)


def save_text_model() -> None:
    reviews = [*texts.REVIEWS[:3], "A funny plot, and warm.", "Never again, never."]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression(C=50))
    model.fit(reviews, ["good", "bad", "bad", "good", "bad"])
    asked = [*reviews, "WARM and new words", "unseen", ""]
    graph = to_onnx(model, initial_types=[("review", StringTensorType([None]))])
    answers = {"output_label": model.predict(asked), "output_probability": by_class(model, asked)}
    save("sklearn-tfidf", graph, [{"review": review} for review in asked], **answers)


def save_torch_models() -> None:
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(4, 5), torch.nn.Tanh(), torch.nn.Linear(5, 2)).eval()
    flowers = torch.from_numpy(SOME_FLOWERS)
    scores = model(flowers).detach()

    # The old exporter with its defaults: a batch of exactly one, and names such as onnx::Gemm_0 and 7.
    torch.onnx.export(model, (flowers[:1],), FOLDER / "torch-fixed.onnx", dynamo=False)
    record("torch-fixed", [{"onnx_Gemm_0": flower.tolist()} for flower in flowers], **{"7": scores})

    path = FOLDER / "torch-free.onnx"
    torch.onnx.export(model, (flowers,), path, dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}], external_data=False)
    exports.drop_notes(path)
    record("torch-free", [{"input": flower.tolist()} for flower in flowers], linear_1=scores)


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    save_matrix_models()
    save_table_model()
    save_text_model()
    save_torch_models()

"""Makes and saves TensorFlow's and Keras's models in a folder, each with its own answers for three rows."""

import json
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

folder = Path(sys.argv[1])
keras.utils.set_random_seed(1)
random = np.random.default_rng(1)
layers, v1 = keras.layers, tf.compat.v1


def numbers(*shape):
    return random.normal(size=shape).astype(np.float32)


def answers(name, inputs, outputs):
    def plain(tensors):
        return {key: np.asarray(value).tolist() for key, value in tensors.items()}

    text = json.dumps({"inputs": plain(inputs), "outputs": plain(outputs)}, default=bytes.decode)
    (folder / f"{name}.json").write_text(text)


class Intent(tf.Module):
    """It parses Examples, and has variables and a table that is read from an asset."""

    def __init__(self):
        (folder / "words.txt").write_text("charged\ntwice\nparcel\nlate\n")
        words = tf.lookup.TextFileInitializer(str(folder / "words.txt"), tf.string, -2, tf.int64, -1)
        self.table = tf.lookup.StaticVocabularyTable(words, 1)
        self.weights = tf.Variable([[1.0, 0.1], [0.7, 0.2], [0.1, 0.9], [0.0, 1.1], [0.05, 0.0]])

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")])
    def serve(self, examples):
        features = {"utterance": tf.io.FixedLenFeature([], tf.string), "age": tf.io.FixedLenFeature([], tf.int64)}
        parsed = tf.io.parse_example(examples, features)
        ids = tf.ragged.map_flat_values(self.table.lookup, tf.strings.split(parsed["utterance"]))
        logits = tf.reduce_sum(tf.gather(self.weights, ids), 1) / tf.cast(parsed["age"], tf.float32)[:, None]
        return {"label": tf.gather(["billing", "livraison ✓"], tf.argmax(logits, 1)), "scores": tf.nn.softmax(logits)}

    @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.float32, "x")])
    def centre(self, x):
        return {"y": x - tf.reduce_mean(x, 0)}


intent = Intent()
tf.saved_model.save(intent, str(folder / "intent"), {"serving_default": intent.serve, "centre": intent.centre})
texts, ages, examples = ["I was charged twice", "my parcel is late", "où est le parcel"], [1, 2, 3], []
for text, age in zip(texts, ages, strict=True):
    example = tf.train.Example()
    example.features.feature["utterance"].bytes_list.value.append(text.encode())
    example.features.feature["age"].int64_list.value.append(age)
    examples.append(example.SerializeToString())
answers("intent", {"utterance": texts, "age": ages}, intent.serve(tf.constant(examples)))

image = keras.Sequential(
    [
        keras.Input((6, 6, 1), name="pixels"),
        layers.Conv2D(2, 3, activation="relu"),
        layers.BatchNormalization(),
        layers.Flatten(),
        layers.Dropout(0.5),
        layers.Dense(3, activation="softmax", name="classes"),
    ]
)
image.save(folder / "image.h5")
x = numbers(3, 6, 6, 1)
answers("image", {"pixels": x}, {"classes": image(x)})

function = tf.function(lambda x: image(x)).get_concrete_function(tf.TensorSpec([None, 6, 6, 1], tf.float32))
(folder / "frozen.pb").write_bytes(convert_variables_to_constants_v2(function).graph.as_graph_def().SerializeToString())
answers("frozen", {"x": x}, {"Identity": image(x)})

ids, extra = keras.Input((None,), dtype="int32", name="ids"), keras.Input((2,), name="extra")
joined = layers.Concatenate()([layers.LSTM(3)(layers.Embedding(10, 4)(ids)), extra])
pair = keras.Model([ids, extra], [layers.Dense(1, name="score")(joined), layers.Dense(2, name="aside")(joined)])
pair.save(folder / "pair.keras")
given = {"ids": random.integers(0, 10, (3, 4), np.int32), "extra": numbers(3, 2)}
answers("pair", given, dict(zip(("score", "aside"), pair(list(given.values())), strict=True)))

x = keras.Input((2,), name="x")
keras.Model({"x": x}, {"y": layers.Softmax(axis=0)(x)}).save(folder / "mixing.keras")
y = layers.TimeDistributed(layers.Softmax(axis=0))(layers.Reshape((1, 2))(x))
keras.Model({"x": x}, {"y": layers.Flatten()(y)}).save(folder / "wrapped.keras")

with tf.Graph().as_default() as graph, v1.Session() as session:
    a, b = v1.placeholder(tf.float32, [None, 3], "in/a"), v1.placeholder(tf.float32, [None, 3], "b")
    v1.placeholder(tf.float32, [None], "labels")
    top = tf.math.top_k(a * b, 2, name="out/top")
    (folder / "top.pb").write_bytes(graph.as_graph_def().SerializeToString())
    v1.saved_model.simple_save(session, str(folder / "top"), {"first": a, "second": b}, {"values": top.values})
    given = {"in/a": numbers(3, 3), "b": numbers(3, 3)}
    answers(
        "top", given, session.run({"out/top": top.values, "out/top:1": top.indices}, {a: given["in/a"], b: given["b"]})
    )

"""What auto_complete_config is given. A model may fill in what its config leaves out, but not contradict it."""

from __future__ import annotations

import json
from typing import Any


class ModelConfig:
    def __init__(self, model_config: str) -> None:
        self._model_config: dict[str, Any] = json.loads(model_config)

    def __str__(self) -> str:
        return json.dumps(self._model_config)

    def as_dict(self) -> dict[str, Any]:
        return self._model_config

    def set_max_batch_size(self, max_batch_size: int) -> None:
        given = self._model_config["max_batch_size"]
        if given > max_batch_size:
            raise ValueError(f"the config has max_batch_size {given}, and the model takes only {max_batch_size}")
        self._model_config["max_batch_size"] = max_batch_size

    def set_dynamic_batching(self) -> None:
        for other in ("sequence_batching", "ensemble_scheduling"):
            if other in self._model_config:
                raise ValueError(f"the config has {other}, and the model asks for dynamic_batching")
        self._model_config.setdefault("dynamic_batching", {})

    def set_model_transaction_policy(self, transaction_policy_dict: dict[str, Any]) -> None:
        policy = self._model_config.setdefault("model_transaction_policy", {})
        for key, value in transaction_policy_dict.items():
            if key != "decoupled":
                raise ValueError(f"a transaction policy has only the key decoupled, but got {key!r}")
            if policy.setdefault(key, value) != value:
                raise ValueError(f"the config has decoupled: {policy[key]}, and the model asks for {value}")

    def add_input(self, input: dict[str, Any]) -> None:
        self._add("input", input, "optional")

    def add_output(self, output: dict[str, Any]) -> None:
        self._add("output", output)

    def _add(self, role: str, tensor: dict[str, Any], *extra: str) -> None:
        needed = ("name", "data_type", "dims")
        if not set(needed) <= set(tensor) <= {*needed, *extra}:
            raise ValueError(f"an {role} has the keys {', '.join(needed + extra)}, but got {', '.join(tensor)}")
        known = next((entry for entry in self._model_config[role] if entry["name"] == tensor["name"]), None)
        if known is None:
            self._model_config[role].append(tensor)
            return
        for key, value in tensor.items():
            if known.get(key, []) not in ([], "TYPE_INVALID", value):
                raise ValueError(f"{role} {tensor['name']!r} has {key} {known[key]} in the config, and {value} here")
        known.update(tensor)

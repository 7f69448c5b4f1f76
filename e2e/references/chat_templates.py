"""Records what transformers makes of some chat templates, most of which are made up to try the rules of white space.

Run it from any folder, with transformers 5 and jinja2 installed.
"""

import json
import random
from pathlib import Path
from typing import Any

import prompts
from transformers.utils.chat_template_utils import render_jinja_template

PATH = (
    Path(__file__).resolve().parents[2] / "cmd" / "tutti" / "internal" / "chattemplate" / "testdata" / "rendered.jsonl"
)
TEXTS = [" a 'text'\n", "another "]
VARIABLES = {"bos_token": "<s>", "eos_token": "</s>"}
PAIR = ["query", "document"]
BY_PARTS = "{% for m in messages %}{% for part in m.content %}{{ part.type }}={{ part.text }};{% endfor %}{% endfor %}"
BACKWARDS = """{% set state = namespace(n=0) %}
{% for i in range(messages | length - 1, -1, -1) %}
  {% set state.n = state.n + 1 %}{{ state.n ~ ') ' ~ messages[i].content.strip() }}
{% endfor %}{{ 'none' if tools is none else 'tools' }} {{ missing | default("{% it's }}") }}"""

SCOPES = """{% set x = 'outer' %}{% for m in messages %}{{ x }} {{ y is defined }} {{ tools }} {{ loop.index0 % 2 }}
{% set x = 'inner' %}{% set y = 1 %}{% for m in [m] %}{{ x }}{% set x = 3 %}{{ m.content }}{% endfor %}{{ x }}
{% endfor %}{{ x }}"""


def made_up(chance: random.Random) -> str:
    def tag(opening: str, body: str, closing: str) -> str:
        left = chance.choice(["", "", "-", "+"])
        right = chance.choice(["", "", "-"] + ["+"] * (closing != "}}"))
        gap = "".join(chance.choices(["", "", " ", "\t", "\n", "\n", "\r\n", "x"], k=3))
        return f"{gap}{opening}{left} {body} {right}{closing}"

    def filler() -> str:
        return chance.choice([tag("{{", "bos_token", "}}"), tag("{#", "it's so", "#}"), tag("{%", "set a = 1", "%}")])

    loop = [tag("{%", "for m in messages", "%}"), filler(), tag("{{", "m.content", "}}"), tag("{%", "endfor", "%}")]
    return filler() + "".join(loop) + filler() + chance.choice(["", "\n", "\n\n", " \n"])


def case(template: str, roles: list[str], system: str = "") -> dict[str, Any]:
    said = [("system", system)] * bool(system) + list(zip(roles, TEXTS, strict=False))
    by_parts = template == BY_PARTS
    messages = [
        {"role": role, "content": [{"type": "text", "text": text}] if by_parts else text} for role, text in said
    ]
    rendered, _ = render_jinja_template([messages], chat_template=template, **VARIABLES)
    return {"template": template, "roles": roles, "system": system, "texts": TEXTS, "want": rendered[0]}


if __name__ == "__main__":
    written = [(prompts.TALK_TEMPLATE, ["user"]), (prompts.TRIMMING_TEMPLATE, ["user"])]
    written += [(template, PAIR) for template in [prompts.PAIR_TEMPLATE, BY_PARTS, BACKWARDS, SCOPES]]
    cases = [case(template, roles, system) for template, roles in written for system in ["", " Be brief. "]]
    chance = random.Random(0)
    cases += [case(made_up(chance), PAIR) for _ in range(150)]
    PATH.parent.mkdir(exist_ok=True)
    PATH.write_text("".join(json.dumps(c) + "\n" for c in cases), encoding="utf-8")

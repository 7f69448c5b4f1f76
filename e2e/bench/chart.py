"""Draws the first table of docs/performance.md as docs/performance.svg."""

import html
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
LABELS, UNIT, ROW = 330, 100, 26  # pixels: the column of names, a ratio of 1, and a bar with its gap
STYLE = (
    "text{font:13px system-ui,sans-serif;fill:#1f2328}rect{fill:#3572c6}line{stroke:#1f2328;stroke-dasharray:3}"
    "@media(prefers-color-scheme:dark){text{fill:#e6edf3}line{stroke:#e6edf3}}"
)


def ratios(page: str) -> list[tuple[str, float]]:
    """The first cell of each row, and its ratio in bold."""
    table = next(block for block in page.split("\n\n") if block.startswith("|"))
    return [(name, float(ratio)) for name, ratio in re.findall(r"^\| ([^|]+) \|.*\*\*([\d.]+)x\*\*", table, re.M)]


def draw(bars: list[tuple[str, float]]) -> str:
    width, bottom = LABELS + UNIT * max(ratio for _, ratio in bars) + 60, ROW * len(bars) + 6
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {bottom + 24}" width="{width:.0f}">',
        f"<title>tutti's rate over that of the faster peer</title><style>{STYLE}</style>",
    ]
    for i, (name, ratio) in enumerate(bars):
        y = 6 + ROW * i
        lines.append(
            f'<text x="{LABELS - 8}" y="{y + 14}" text-anchor="end">{html.escape(name.replace("`", ""))}</text>'
            f'<rect x="{LABELS}" y="{y}" width="{UNIT * ratio:.0f}" height="18" rx="2"/>'
            f'<text x="{LABELS + UNIT * max(ratio, 1) + 6:.0f}" y="{y + 14}">{ratio:.2f}x</text>'
        )
    peer = LABELS + UNIT
    lines.append(f'<line x1="{peer}" x2="{peer}" y1="0" y2="{bottom + 2}"/>')
    lines.append(f'<text x="{peer}" y="{bottom + 17}" text-anchor="middle">the faster peer</text></svg>')
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    (DOCS / "performance.svg").write_text(draw(ratios((DOCS / "performance.md").read_text())))

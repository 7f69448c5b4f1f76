"""Writes tables.txt by asking the reference library how it treats every code point.

The library mixes several Unicode versions, so no edition of the Unicode database gives its behaviour.
Run `go generate` in this folder after a change of the library's version in requirements-test.txt.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, pairwise
from pathlib import Path

import tokenizers
from tokenizers import Regex, normalizers, pre_tokenizers

CHARS = [chr(c) for c in range(0x110000) if not 0xD800 <= c <= 0xDFFF]
EVERY = "".join(CHARS)
# Hangul syllables decompose by arithmetic, so they need no table.
SYLLABLES = range(0xAC00, 0xD7A4)
CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co Cn"
PROPERTIES = (
    "Alpha Upper Lower Emoji Arabic Armenian Bengali Cyrillic Devanagari Georgian Greek Han Hangul Hebrew "
    "Hiragana Katakana Khmer Lao Latin Myanmar Tamil Thai Tibetan"
)

Row = tuple[str, str]


def ranges(chars: Iterable[str]) -> str:
    """Gives ascending characters as hexadecimal ranges."""
    out = []
    for _, group in groupby(enumerate(map(ord, chars)), lambda pair: pair[1] - pair[0]):
        run = [c for _, c in group]
        out.append(f"{run[0]:x}" if len(run) == 1 else f"{run[0]:x}-{run[-1]:x}")
    return " ".join(out)


def where(test: Callable[[str], object]) -> str:
    return ranges(filter(test, CHARS))


def sequences(texts: Iterable[str]) -> str:
    return " ".join(",".join(f"{ord(c):x}" for c in text) for text in texts)


def matching(pattern: str) -> str:
    return ranges(normalizers.Replace(Regex(f"(?!{pattern})[\\s\\S]"), "").normalize_str(EVERY))


def patterns() -> Iterator[Row]:
    for name in (CATEGORIES + " " + PROPERTIES).split():
        yield f"p.{name.lower()}", matching(f"\\p{{{name}}}")
    yield "pattern.word", matching(r"\w")
    yield "pattern.classword", matching(r"[\w]")


def classes() -> Iterator[Row]:
    def bert(option: str) -> Callable[[str], str]:
        off = dict.fromkeys(["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"], False)
        normalize: Callable[[str], str] = normalizers.BertNormalizer(**{**off, option: True}).normalize_str
        return normalize

    clean, chinese, accents = bert("clean_text"), bert("handle_chinese_chars"), bert("strip_accents")
    marks = normalizers.StripAccents().normalize_str
    spaces = pre_tokenizers.WhitespaceSplit().pre_tokenize_str
    punctuation = pre_tokenizers.Punctuation("removed").pre_tokenize_str
    digits = pre_tokenizers.Digits(individual_digits=True).pre_tokenize_str
    words = pre_tokenizers.Whitespace().pre_tokenize_str

    space = where(lambda c: not spaces(c))
    if space != matching(r"\s"):
        raise SystemExit("patterns and pre-tokenizers no longer agree on white space")
    yield "space", space
    yield "control", where(lambda c: not clean(c))
    yield "ideograph", where(lambda c: len(chinese(c)) == 3)
    yield "accent", where(lambda c: not accents(c))
    yield "mark", where(lambda c: not marks(c))
    yield "punctuation", where(lambda c: not punctuation(c))
    yield "numeric", where(lambda c: len(digits(f"a{c}a")) == 3)
    yield "word", where(lambda c: len(words(f"a{c}a")) == 1)


def mappings(normalizer: Callable[[str], Callable[[str], str]]) -> Iterator[Row]:
    lower, nfd, nfkd, nfc = map(normalizer, ("Lowercase", "NFD", "NFKD", "NFC"))
    chars = [c for c in CHARS if ord(c) not in SYLLABLES]
    decomposed = {c: d for c in chars if (d := nfd(c)) != c}
    yield "lower", sequences(c + low for c in chars if (low := lower(c)) != c)
    yield "canonical", sequences(c + d for c, d in decomposed.items())
    yield "compatible", sequences(c + d for c in chars if (d := nfkd(c)) != decomposed.get(c, c))
    yield "composed", sequences(nfc(d[:-1]) + d[-1] + c for c, d in decomposed.items() if nfc(d) == c)

    # A combining class shows only as an order. U+0334 has the lowest class and U+0345 the highest.
    def swaps(a: str, b: str) -> bool:
        return nfd(a + b) != a + b

    marks = nfd("".join(c for c in chars if c not in decomposed and (swaps(c, "\u0334") or swaps("\u0345", c))))
    groups = [marks[0]]
    for before, mark in pairwise(marks):
        if swaps(mark, before):
            groups.append("")
        groups[-1] += mark
    yield "combining", sequences(groups)


def counting_charsmap() -> bytes:
    """Builds a charsmap with a rule for every character, each giving "x".

    It turns a grapheme cluster of under six bytes into one x, and a longer one into an x for each character.
    """
    units = [0] * (256 * 6)
    root, done = 256, 512
    one, two, three = 768, 1024, 1280  # by the number of bytes still to come

    def link(block: int, labels: range, target: int) -> None:
        for label in labels:
            units[block ^ label] = (block ^ label ^ target) << 10 | (target == done) << 8 | label

    units[0], units[done] = root << 10, 1 << 31
    link(root, range(1, 0x80), done)
    for leads, block, after in (
        (range(0xC2, 0xE0), one, done),
        (range(0xE0, 0xF0), two, one),
        (range(0xF0, 0xF5), three, two),
    ):
        link(root, leads, block)
        link(block, range(0x80, 0xC0), after)
    return struct.pack(f"<{len(units) + 1}I", 4 * len(units), *units) + b"x\0"


def graphemes() -> Iterator[Row]:
    normalize = normalizers.Precompiled(counting_charsmap()).normalize_str

    def joins(before: str, char: str) -> bool:
        return len(normalize(before + char + "\u0301")) != len(normalize(before)) + 1

    control = [c for c in CHARS if c == "\0" or len(normalize(c + "\u0301\u0302")) == 2]
    extending = [c for c in CHARS if len(normalize("a" + c)) == 1]
    prepend = [c for c in CHARS if len(normalize(c + "a")) == 1]
    others = sorted(set(CHARS) - {*control, *extending, *prepend})
    hangul = [c for c in others if joins(c, "\u1161") or joins(c, "\u11a8")]
    ka, virama, zwj, picture = "\u0915", "\u094d", "\u200d", "\u00a9"
    yield "g.control", ranges(control)
    yield "g.prepend", ranges(prepend)
    yield "g.attached", ranges(extending)
    yield "g.extend", ranges(c for c in extending if joins(picture + c + zwj, picture))
    yield "g.linker", ranges(c for c in extending if joins(ka + c, ka))
    yield "g.inconjunct", ranges(c for c in extending if joins(ka + virama + c, ka))
    yield "g.consonant", ranges(c for c in others if joins(c + virama, ka))
    yield "g.picture", ranges(c for c in others if joins(c + zwj, picture))
    yield "g.takesvowel", ranges(c for c in hangul if joins(c, "\u1161"))
    yield "g.takestail", ranges(c for c in hangul if joins(c, "\u11a8"))


def main() -> None:
    lines = [f"# Code generated by generate.py from the behaviour of tokenizers {tokenizers.__version__}. DO NOT EDIT."]
    parts = (classes(), mappings(lambda kind: getattr(normalizers, kind)().normalize_str), graphemes(), patterns())
    lines += [f"{name} {row}" for part in parts for name, row in part]
    Path(__file__).with_name("tables.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()

"""Users' text made safe to show, and small HTML tables for notebooks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape


def printable(text: str) -> str:
    """On one line, with control characters spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def html_cell(value: object, rows: int = 1, tag: str = "td") -> str:
    if isinstance(value, bool):
        value = "yes" if value else "no"
    elif isinstance(value, int | float):
        value = format(value, "," if isinstance(value, int) else ".6g")
    text = escape(printable("-" if value is None else str(value)))
    return f'<{tag} rowspan="{rows}" style="text-align: left">{text}</{tag}>'


def html_table(caption: str, columns: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """`rows` holds results of `html_cell`. The classes keep MathJax from reading a name with $ as a formula."""
    head = [html_cell(column, tag="th") for column in columns]
    body = "".join(f"<tr>{''.join(row)}</tr>" for row in (head, *rows))
    title = f'<caption style="caption-side: top; text-align: left">{escape(printable(caption))}</caption>'
    return f'<table class="tex2jax_ignore mathjax_ignore">{title}{body}</table>'

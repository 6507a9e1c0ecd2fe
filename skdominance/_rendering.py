"""A few small tables, shown as text or as HTML. Every cell is plain text."""

import textwrap
from dataclasses import dataclass
from html import escape

_WIDTH = 100  # characters per line
_MIN_LAST_WIDTH = 30  # characters of the wrapped last column
_INDENT = "  "


@dataclass(frozen=True)
class Section:
    """A titled table. Its last column holds text, and the others numbers."""

    title: str
    rows: list[list[str]]
    header: list[str] | None = None


@dataclass(frozen=True, repr=False)
class Summary:
    """What a search has found. It prints as text, and shows as HTML in a notebook."""

    lines: list[str]
    sections: list[Section]

    def __repr__(self) -> str:
        header_lines = [
            part for line in self.lines for part in _wrap_text(line, _WIDTH)
        ]
        return "\n\n".join(["\n".join(header_lines), *map(_render_text, self.sections)])

    def _repr_html_(self) -> str:
        header_lines = "<br>".join(map(_escape_html, self.lines))
        tables = "".join(map(_render_html, self.sections))
        # The classes keep a notebook from reading a name such as "$a$" as mathematics.
        classes = "tex2jax_ignore mathjax_ignore"
        return f'<div class="{classes}"><p>{header_lines}</p>{tables}</div>'


def _escape_control_characters(text: str) -> str:
    """Escape line breaks and terminal control codes."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _wrap_text(text: str, width: int) -> list[str]:
    return textwrap.wrap(
        _escape_control_characters(text),
        width,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _render_text(section: Section) -> str:
    rows = [section.header, *section.rows] if section.header else section.rows
    rows = [list(map(_escape_control_characters, cells)) for cells in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    lines = _wrap_text(section.title, _WIDTH)
    for *numbers, text in rows:
        start = "".join(
            _INDENT + cell.rjust(width)
            for cell, width in zip(numbers, widths, strict=True)
        )
        last_width = max(_WIDTH - len(start + _INDENT), _MIN_LAST_WIDTH)
        for part in _wrap_text(text, last_width) or [""]:
            lines.append(f"{start}{_INDENT}{part}".rstrip())
            start = " " * len(start)
    return "\n".join(lines)


def _escape_html(text: str) -> str:
    return escape(_escape_control_characters(text))


def _render_html(section: Section) -> str:
    def render_row(cells: list[str], tag: str) -> str:
        styles = ["right;white-space:pre"] * (len(cells) - 1) + ["left"]
        parts = (
            f'<{tag} style="padding:1px 8px;vertical-align:top;text-align:{style}">'
            f"{_escape_html(cell)}</{tag}>"
            for cell, style in zip(cells, styles, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    head = render_row(section.header, "th") if section.header else ""
    body = "".join(render_row(cells, "td") for cells in section.rows)
    return (
        f'<p style="margin:0.7em 0 0.2em"><b>{_escape_html(section.title)}</b></p>'
        '<table style="margin:0;width:auto;table-layout:auto;border-collapse:collapse;'
        f'font-variant-numeric:tabular-nums">{head}{body}</table>'
    )

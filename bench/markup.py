"""A laid-out leaderboard as Markdown and as booktabs LaTeX."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from mbolab.bench.errors import match
from mbolab.bench.layout import SIGN_KEY, Cell, Layout
from mbolab.bench.tables import one_line

DIRECTIONS = ("down", "across")
#: What fits a page. A larger table continues in further floats.
MAX_COLUMNS, MAX_ROWS = 8, 40

_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_GREEK = {
    char: unicodedata.name(char).split()[-1].replace("LAMDA", "LAMBDA") for char in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
}
_MATH = {char: name.title() if char.isupper() else name.lower() for char, name in _GREEK.items()}
_MATH |= {"±": "pm", "×": "times", "·": "cdot", "≈": "approx", "≤": "leq", "≥": "geq", "∞": "infty", "†": "dagger"}
_MATH |= {"↑": "uparrow", "↓": "downarrow", "→": "rightarrow"}
_LATEX = {char: rf"$\{name}$" for char, name in _MATH.items()}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_LATEX |= {char: f"\\{char}" for char in "#$%&_{}"} | {char: f"{{{char}}}" for char in "[]*ßøØæÆœŒłŁ"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': r'\texttt{"}'}
_LATEX |= {
    "`": r"\`{}",
    "–": "--",
    "—": "---",
    "−": "$-$",
    "‘": "{`}",
    "’": "'",
    "“": "``",
    "”": "''",
    "°": r"$^\circ$",
}

Grid = list[list[str]]


def escape_markdown(text: str) -> str:
    text = re.sub(r"[\\`*_\[\]|~$]", r"\\\g<0>", one_line(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def escape_latex(text: str) -> str:
    """Text that pdfLaTeX sets with no extra package. A character that it has no glyph for appears as its code."""
    text = unicodedata.normalize("NFKC", one_line(text))
    return "".join(
        _latex_character(char) + "{}" * (char + after == "--")
        for char, after in zip(text, text[1:] + " ", strict=False)
    )


def _latex_character(char: str) -> str:
    if char in _LATEX or char.isascii():
        return _LATEX.get(char, char)
    letter, *accents = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    return f"{{[U+{ord(char):04X}]}}"


def _grid(layout: Layout, methods: str, escape: Callable[[str], str], write: Callable[[Cell], str]) -> Grid:
    down = match("direction", methods, DIRECTIONS) == "down"
    grid = [["Method" if down else "Task", *map(escape, layout.tasks), "Mean rank"]]
    for line in (layout.data_best, *layout.lines):
        grid.append([escape(line.name), *map(write, line.cells), write(line.rank)])
    return grid if down else [list(column) for column in zip(*grid, strict=True)]


def _caption(layout: Layout, runner_up: str) -> str:
    cells = [cell for line in layout.lines for cell in line.cells]
    parts = [f"Variant {layout.variant}.", layout.caption, f"The best is bold and the runner-up {runner_up}."]
    if any(cell.sign for cell in cells):
        parts.append(SIGN_KEY)
    if any(line.rank.note for line in layout.lines):
        parts.append("A mean rank has its 95% bootstrap interval.")
    if any(cell.note for cell in cells):
        parts.append("A cell that lacks a seed ranks last, and an entry that skips a task has no mean rank.")
    if any(line.marks for line in layout.lines):
        parts.append("Square brackets name what an entry used beyond the offline data.")
    return " ".join(parts)


def to_markdown(layout: Layout, methods: str = "down") -> str:
    def write(cell: Cell) -> str:
        stress = ("", "**", "*")[cell.place]
        return str(cell).replace(cell.figures, f"{stress}{cell.figures}{stress}", 1)

    header, *rows = _grid(layout, methods, escape_markdown, write)
    lines = [f"| {' | '.join(row)} |" for row in (header, [":--", *["--:"] * (len(header) - 1)], *rows)]
    return "\n".join([escape_markdown(_caption(layout, "italic")), "", *lines, ""])


def _latex_cell(cell: Cell) -> str:
    if not cell.mean:
        return cell.note or "--"
    figures = re.sub(r"e\+?(-?)0?(\d+)", r"{\\times}10^{\1\2}", cell.figures).replace("±", r"\pm")
    text = ("${}$", r"{{\boldmath${}$}}", r"\underline{{${}$}}")[cell.place].format(figures)
    return (
        text
        + (rf"\,{_LATEX[cell.sign]}" if cell.sign else "")
        + (f" ({cell.note})".replace("–", "--") if cell.note else "")
    )


def to_latex(layout: Layout, methods: str = "down") -> str:
    """Floats to `\\input`. They need booktabs, and shrink to the line width if graphicx is loaded."""
    header, *rows = _grid(layout, methods, escape_latex, _latex_cell)
    floats: list[str] = []
    for lines in _parts(len(rows), MAX_ROWS):
        for columns in _parts(len(header) - 1, MAX_COLUMNS):
            part = [[row[0], *row[1:][columns]] for row in (header, *rows[lines])]
            caption = (
                f"Variant {layout.variant}, continued. {layout.caption}" if floats else _caption(layout, "underlined")
            )
            floats.append(_float(part, escape_latex(caption)) + "\\clearpage\n" * (len(floats) % 10 == 9))
    return "% Needs \\usepackage{booktabs}. With graphicx, a wide table shrinks to fit.\n" + "\n".join(floats)


def _parts(count: int, most: int) -> list[slice]:
    """The fewest slices, of about equal length, that are no longer than `most`."""
    parts = -(-count // most)
    return [slice(count * index // parts, count * (index + 1) // parts) for index in range(parts)]


def _float(grid: Grid, caption: str) -> str:
    header, *rows = (" & ".join(row) + r" \\" for row in grid)
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\small",
        rf"\caption{{{caption}}}",
        r"\smallskip\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(grid[0]) - 1)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def latex_document(files: Sequence[str]) -> str:
    """A document that shows the floats in `files`."""
    head = [r"\documentclass{article}", r"\usepackage{booktabs,graphicx}", r"\usepackage[margin=2cm]{geometry}"]
    body = [rf"\input{{{name}}}\clearpage" for name in files]
    return "\n".join([*head, r"\begin{document}", *body, r"\end{document}", ""])

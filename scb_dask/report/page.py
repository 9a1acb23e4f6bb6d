"""report.html, and each of its tables and figures as a file."""

from base64 import b64encode
from pathlib import Path

import pandas as pd

from scb_dask.report.exhibits import Exhibit
from scb_dask.report.findings import Findings
from scb_dask.report.html import TEMPLATES
from scb_dask.report.methods import methods
from scb_dask.report.sections import sections
from scb_dask.report.verdicts import answer, background
from scb_dask.report.wording import duration
from scb_dask.tables import write_table

LISTED_SKIPPED = 200
# A larger table is written as CSV alone.
MOST_TYPESET_CELLS = 50_000
LATEX_SPECIAL = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}"}
)


def write_report(findings: Findings, folder: Path) -> None:
    found = sections(findings)
    (folder / "figures").mkdir()
    for exhibit in (exhibit for exhibits in found.values() for exhibit in exhibits):
        if exhibit.svg:
            (folder / "figures" / f"{exhibit.name}.svg").write_text(exhibit.svg, "utf-8")
        if exhibit.table is not None:
            write_table(str(folder / "tables" / f"{exhibit.name}.csv"), [_flat(exhibit.table)])
        if rows := cells(exhibit):
            (folder / "tables" / f"{exhibit.name}.tex").write_text(_latex(rows, exhibit.key), "utf-8")
    paragraph, references = methods(findings)
    (folder / "methods.txt").write_text(paragraph + "\n", "utf-8")
    (folder / "references.bib").write_text(references, "utf-8")
    page = TEMPLATES.get_template("report.html").render(
        kind="Search" if findings.pairs is None else "Comparison",
        summary=findings.summary,
        length=duration(findings.summary["seconds"]),
        answer=answer(findings),
        background=background(findings),
        methods=paragraph,
        references=references,
        sections=found,
        cells=cells,
        embedded=lambda svg: "data:image/svg+xml;base64," + b64encode(svg.encode()).decode(),
        skipped=findings.skipped[:LISTED_SKIPPED].to_dict("records"),
        job=findings.job,
    )
    (folder / "report.html").write_text(page, "utf-8")


def cells(exhibit: Exhibit) -> list[list[str]]:
    """The table as text, with its header first. It is empty if there is no table, or one too large to read."""

    def text(value: object) -> str:
        if not isinstance(value, float):
            return str(value)
        return "" if pd.isna(value) else f"{value:.{exhibit.digits}f}"

    if exhibit.table is None or exhibit.table.size > MOST_TYPESET_CELLS:
        return []
    table = _flat(exhibit.table)
    return [list(table.columns), *(list(map(text, row)) for row in table.itertuples(index=False, name=None))]


def _flat(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns=str).reset_index(allow_duplicates=True)


def _latex(rows: list[list[str]], key: str) -> str:
    header, *body = (" & ".join(cell.translate(LATEX_SPECIAL) for cell in row) + r" \\" for row in rows)
    opening = r"\begin{tabular}{l" + "r" * (len(rows[0]) - 1) + "}"
    lines = [opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule"]
    if key:
        lines.append(rf"\multicolumn{{{len(rows[0])}}}{{l}}{{\footnotesize {key.translate(LATEX_SPECIAL)}}}")
    return "\n".join([*lines, "\\end{tabular}\n"])

"""MkDocs hooks that bring the README, the changelog and the notebooks into the site.

In the repository these lie above docs/, and in the site beside its pages, so links are adjusted.
A notebook becomes a page with the outputs that it stores. Nothing is run.
"""

import html
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]
ABOVE_DOCS = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "CITATION.cff", "LICENSE")
NOTEBOOKS = {f"notebooks/{path.name}": path for path in sorted(ROOT.glob("notebooks/*.ipynb"))}


class NotebookPage(File):
    """A notebook that MkDocs renders as a page, where it would otherwise copy the file."""

    def is_documentation_page(self) -> bool:
        return True


def output_html(output: nbformat.NotebookNode) -> str:
    """Return a cell's output in the richest form that it has."""
    data = output.get("data") or {"text/plain": output.text}
    if "image/png" in data:
        return f'<img alt="The cell\'s figure" src="data:image/png;base64,{data["image/png"]}">'
    return data.get("text/html") or f"<pre>{html.escape(data['text/plain'])}</pre>"


def paragraphs(path: Path) -> Iterator[str]:
    for cell in nbformat.read(path, 4).cells:
        if cell.cell_type == "code":
            yield f"```python\n{cell.source}\n```"
            yield from (f"<div>{output_html(output)}</div>" for output in cell.outputs)
        else:
            yield cell.source.replace("](../docs/", "](../")
    yield f"[Download this notebook](download/{path.name})."


def on_config(config: MkDocsConfig) -> None:
    config.nav.insert(2, {"Notebooks": list(NOTEBOOKS)})  # after the home page and the tutorial


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for name in ABOVE_DOCS:
        files.append(File.generated(config, name, abs_src_path=str(ROOT / name)))
    for name, path in NOTEBOOKS.items():
        files.append(NotebookPage.generated(config, name, content="\n\n".join(paragraphs(path))))
        download = f"notebooks/download/{path.name}"
        files.append(File.generated(config, download, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    if page.file.src_uri in NOTEBOOKS:
        return markdown
    return markdown.replace("](docs/", "](").replace("](../", "](")

"""Build the API reference from the docstrings, and fail on a broken link: ``python docs/reference.py FOLDER``."""

import re
import sys
import warnings
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote

import pdoc


def documented(name: str) -> pdoc.doc.Module:
    """Base classes are private, so what a class inherits from them is shown as its own."""
    package = import_module(name)
    for export in getattr(package, "__all__", ()):
        getattr(package, export)  # pdoc would miss a name that is imported on use.
    module = pdoc.doc.Module(package)
    for cls in module.classes:  # pdoc lets a caller assign to what it has found.
        cls.own_members = [x for x in cls.members.values() if x.taken_from[0].startswith("suite") and x.name != "kind"]
        cls.inherited_members = {}
    return module


def broken_links(folder: Path) -> list[str]:
    pages = {path.resolve(): path.read_text() for path in folder.rglob("*.html")}
    broken = []
    for path, text in pages.items():
        for link in set(re.findall(r'<a [^>]*href="(?!https?:|\$)([^"]+)"', text)):
            name, _, anchor = unquote(link).partition("#")
            target = (path.parent / name).resolve() if name else path
            if target not in pages or (anchor and f'id="{anchor}"' not in pages[target]):
                broken.append(f"{path.name}: {link}")
    return sorted(broken)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Error parsing type annotation")  # Such a type is shown as it is written.
    output = Path(sys.argv[1])
    pdoc.render.configure(docformat="google", show_source=False, search=False)
    modules = {name: documented(name) for name in pdoc.extract.walk_specs(["suite"])}
    pages = {f"{name.replace('.', '/')}.html": pdoc.render.html_module(x, modules) for name, x in modules.items()}
    for name, html in (pages | {"index.html": pdoc.render.html_index(modules)}).items():
        (output / name).parent.mkdir(parents=True, exist_ok=True)
        (output / name).write_text(html, encoding="utf-8")
    sys.exit("\n".join(broken_links(output)) or None)

"""``suite demo``."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

import suite
from suite.cli.common import Json, Report, finish
from suite.cli.experiments import experiment_data
from suite.cli.tour import STOPS
from suite.core.names import match


def demo(
    area: Annotated[list[str] | None, Option(help=f"Only these, of {', '.join(STOPS)}. Repeat it.")] = None,
    as_json: Json = False,
    report: Report = Path("demo.html"),
) -> None:
    """Tour every area, with nothing to download. The first run compiles, which takes about a minute."""
    first, *others = dict.fromkeys(match(name, STOPS, "area") for name in area or STOPS)
    main = report or Path("demo.html")
    paths = {first: main} | {name: main.with_stem(f"{main.stem}-{name}") for name in others}
    links = {name.capitalize(): path.name for name, path in paths.items()} if others else {}
    data: dict[str, object] = {"reports": {name: str(path) for name, path in paths.items()}}
    for name, path in paths.items():
        introduction, make = STOPS[name]
        if not as_json:
            print(introduction, flush=True)
        result = make()
        replace(result._page(), links=links).write(path)
        data |= (
            experiment_data(result)[0]
            if name == "experiments" and isinstance(result, suite.ab.ExperimentResult)
            else {}
        )
        if not as_json:
            print(result if name == first else result._headline(), f"Report: {path}\n", sep="\n", flush=True)
    if as_json:
        finish(None, data, True, None)

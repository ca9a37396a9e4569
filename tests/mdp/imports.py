"""What a new process imports."""

import subprocess
import sys

BACK_ENDS = {
    "arviz",
    "duckdb",
    "matplotlib",
    "networkx",
    "pgmpy",
    "pymc",
    "scipy.optimize",
    "scipy.stats",
    "torch",
    "xarray",
}
SCRIPT = """
import atexit, sys
atexit.register(lambda: print("\\n" + " ".join(sys.modules)))
import suite.{area}
if sys.argv[1:]:
    from suite.cli import main
    main()
"""


def imported_by(*command, area="mdp"):
    """The modules that importing the area loads, with those of the command if there is one."""
    arguments = [sys.executable, "-c", SCRIPT.format(area=area), *map(str, command)]
    return set(subprocess.run(arguments, capture_output=True, text=True, check=True).stdout.splitlines()[-1].split())

"""Networks from files and from pgmpy."""

from __future__ import annotations

from typing import TYPE_CHECKING

from suite.core.files import FilePath
from suite.graphs.formats import files
from suite.graphs.model.network import Model
from suite.graphs.networks.bayesian import BayesianNetwork
from suite.graphs.networks.markov import MarkovNetwork

if TYPE_CHECKING:
    from suite.graphs.networks.decision import DecisionNetwork
    from suite.graphs.networks.gaussian import GaussianNetwork


def read(path: FilePath, *, encoding: str | None = None) -> BayesianNetwork | MarkovNetwork | DecisionNetwork:
    """Read a network file.

    Args:
        path: A .bif, .xmlbif, .bifxml, .xml, .net, .xdsl or .uai file, with or without .gz.
        encoding: The text's encoding, if it is not Unicode and the file doesn't declare it.

    Returns:
        A network of the kind that the file holds.

    Raises:
        SuiteError: If the file is malformed or holds what isn't supported. The message gives the line.
        TooLarge: Past 128 MB of text, a million states or 2^27 entries.

    Examples:
        >>> from suite import graphs
        >>> graphs.examples.asia().write("asia.bif")
        >>> len(graphs.read("asia.bif").variables)
        8
    """
    if isinstance(model := files.read(path, encoding=encoding), Model):
        return _public(model)
    from suite.graphs.networks.decision import DecisionNetwork

    return DecisionNetwork._of(model)


def from_pgmpy(model: object) -> BayesianNetwork | MarkovNetwork | GaussianNetwork:
    """Take a model from pgmpy, with its names and states as they are.

    Args:
        model: A ``DiscreteBayesianNetwork``, a ``DiscreteMarkovNetwork`` or a ``LinearGaussianBayesianNetwork``.

    Returns:
        A network with the same variables, edges and tables.

    Raises:
        SuiteError: If it is of another class, or lacks a table for a variable.

    Examples:
        >>> from suite import graphs
        >>> graphs.from_pgmpy(graphs.examples.student().to_pgmpy()).parents["Letter"]
        ('Grade',)
    """
    from suite.graphs import _pgmpy

    if isinstance(model, _pgmpy.LinearGaussianBayesianNetwork):
        from suite.graphs.networks.gaussian import GaussianNetwork

        return GaussianNetwork(_pgmpy.gaussian_cpds(model), name=str(model.name or ""))
    return _public(_pgmpy.from_pgmpy(model))


def _public(model: Model) -> BayesianNetwork | MarkovNetwork:
    return BayesianNetwork._of(model) if model.directed else MarkovNetwork._of(model)

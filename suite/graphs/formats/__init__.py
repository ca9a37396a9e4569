"""Network files: BIF, XMLBIF, Hugin NET, GeNIe XDSL and UAI, gzipped or not."""

from suite.graphs.formats.files import write_evidence

__all__ = ["write_evidence"]

"""From statistics to posteriors: for quadrature, as draws, and as a PyMC model."""

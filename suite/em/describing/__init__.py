"""What a fit shows of its classes and regimes: tables, plots and pages."""

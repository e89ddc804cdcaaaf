"""NeedleRoute's public API. Names load on first use, so that importing the package is quick."""

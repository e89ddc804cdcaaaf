"""The models that ship with NeedleRoute. This package holds data only."""

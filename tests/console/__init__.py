"""A package, so that its browser and its daemon end with its tests."""

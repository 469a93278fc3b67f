"""Long checks of the daemon's guarantees. The test suite runs short versions of them."""

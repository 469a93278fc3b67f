"""The experts: their networks, the components that they own, and when another is added."""

"""Networks and layers on the processor."""

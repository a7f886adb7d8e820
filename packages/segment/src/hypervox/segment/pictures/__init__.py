"""Pictures for checking."""

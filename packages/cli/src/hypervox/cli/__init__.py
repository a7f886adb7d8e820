"""The hypervox command."""

"""This tree beside a release."""

"""The public names and command-line flags, in the forms that are recorded for each release."""

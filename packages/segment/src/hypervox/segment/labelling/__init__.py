"""From a model to labelled scans, in bounded memory."""

from ..reference.curves import curve_order  # noqa: F401

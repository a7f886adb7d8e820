"""Classes that differ from their base only in how they are built."""

from typing import Any


class Variant(type):
    """Every instance of the base counts as one of the variant, since blocks and layers make the base's own."""

    def __instancecheck__(cls, instance: Any) -> bool:
        base = vars(cls).get("_VARIANT_OF")
        return super().__instancecheck__(instance) or (base is not None and isinstance(instance, base))

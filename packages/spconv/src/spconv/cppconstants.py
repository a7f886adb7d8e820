"""What programs ask about spconv's build."""

__all__ = ["CPU_ONLY_BUILD"]

CPU_ONLY_BUILD = False

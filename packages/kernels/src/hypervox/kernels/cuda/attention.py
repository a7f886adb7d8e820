from ..reference.attention import attention, attention_gradients  # noqa: F401

"""Text in, unit vectors out, with any Hugging Face encoder. Importing this does not load torch."""

from digestlab_recommenders.encoding.encoder import DEFAULT_MODEL, Encoder, Pooling, Precision
from digestlab_recommenders.encoding.model_files import EncoderError

__all__ = ["DEFAULT_MODEL", "Encoder", "EncoderError", "Pooling", "Precision"]

"""The limits on admitted work. Each is also a server setting, and covers all the workers."""

from pydantic import BaseModel, ConfigDict, Field

from confabn.photo import MAX_PHOTO_BYTES, MAX_PHOTO_PIXELS, MIB


class Limits(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    max_photo_bytes: int = Field(MAX_PHOTO_BYTES, ge=1, le=1000 * MIB)
    """The size of one photo's file or frame. A request may be twice this."""
    max_photo_pixels: int = Field(MAX_PHOTO_PIXELS, ge=1)
    """The width times the height of one photo."""
    max_batch_photos: int = Field(256, ge=1)
    """The number of photos in one call."""
    max_streams: int = Field(256, ge=1)
    """The number of streams that send photos. Above it, an idle stream is closed."""
    max_pending_photos: int = Field(256, ge=2)
    """The number of admitted photos. Above it calls are rejected. Streams, batches and scans may
    use half."""
    max_pending_bytes: int = Field(512 * MIB, ge=2)
    """The size of the requests and responses in memory, half of it for streams. Above it requests
    wait, unread."""
    max_decoding_bytes: int = Field(2048 * MIB, ge=1)
    """The memory for decoding and scanning large photos. A photo that needs more is rejected."""

    @property
    def max_request_bytes(self) -> int:
        return max(2 * self.max_photo_bytes, 4 * MIB)

"""A labeled photo, whichever format its label came from."""

from dataclasses import dataclass

from confabn_training.data.annotations.shapes import Annotation


@dataclass(frozen=True, slots=True)
class Example:
    path: str
    level: int
    """The index in the levels: 0 is the least severe."""
    group: str = ""
    split: str = ""
    mask: str | Annotation = ""
    """The path of a mask image, or an export's shapes. Empty if only the level is known."""
    row: int = 0

    @property
    def location(self) -> str:
        """The row and path, for error messages."""
        return f"row {self.row} ({self.path})" if self.row else self.path

    @property
    def mask_path(self) -> str:
        """Empty unless the mask is an image file."""
        return self.mask if isinstance(self.mask, str) else ""

    @property
    def has_boxes(self) -> bool:
        """Whether the mask has filled boxes, which also cover sound surface."""
        return isinstance(self.mask, Annotation) and self.mask.has_boxes

"""Binary PBM, PGM and PPM, as industrial cameras save them."""

from confabn.imaging.errors import make_unsupported_error
from confabn.imaging.formats.pillow_file import PillowReader


class NetpbmReader(PillowReader):
    def __init__(self, data: bytes) -> None:
        if data[1] in b"123":
            raise make_unsupported_error(
                "a PBM, PGM or PPM in plain text", "Save it in binary, or as a PNG."
            )
        super().__init__(data, "PPM")

    def _check_decoder(self) -> None:
        # Pillow rescales 10-, 12- and 14-bit grayscale per pixel in Python, so read it raw.
        tile = self._tiles[0]
        if self._image.mode == "I" and isinstance(tile.args, tuple) and tile.codec_name == "ppm":
            max_value = tile.args[1]
            if (max_value + 1).bit_count() == 1:
                self.bit_depth = max_value.bit_length()
                self._tiles[0] = tile._replace(codec_name="raw", args="I;16B")
        super()._check_decoder()

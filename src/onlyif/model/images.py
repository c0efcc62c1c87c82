"""A photo, in a form that every provider takes."""

import io
from typing import cast

from onlyif.model.providers import Picture
from onlyif.store.attachments import DECODERS, IMAGE_FORMATS

# A request with many images may have none larger than this, and models see little more in a larger one.
SIDE = 2_000
# As base64 this is the 5 MB that Bedrock and Vertex allow.
IMAGE_BYTES = 3_750_000


def picture_of(data: bytes) -> Picture:
    """Always encoded afresh, which turns the picture upright and leaves its GPS position behind."""
    import pillow_heif
    from PIL import Image, ImageOps

    pillow_heif.register_heif_opener()
    with DECODERS, Image.open(io.BytesIO(data), formats=IMAGE_FORMATS) as opened:
        # Screenshots keep their sharp text, if that fits.
        formats = ["PNG", "JPEG"] if opened.format in ("PNG", "GIF") else ["JPEG"]
        image: Image.Image = opened
        if opened.mode.startswith(("I", "F")):
            # Pillow clips deep greys to 8 bits, which leaves nearly all of them white.
            grey = opened.convert("F")
            lightest = cast(float, grey.getextrema()[1])
            scale = 255 / (65_535 if opened.mode.startswith("I;16") else lightest or 1)
            image = grey.point(lambda value: value * scale).convert("L")
        image.thumbnail((SIDE, SIDE), reducing_gap=1)
        upright = ImageOps.exif_transpose(image).convert("RGBA")
    image = Image.new("RGB", upright.size, "white")
    image.paste(upright, mask=upright)
    for format in formats:
        encoded = io.BytesIO()
        image.save(encoded, format, quality=85)
        if encoded.tell() <= IMAGE_BYTES:
            break
    return Picture(f"image/{format.lower()}", encoded.getvalue())

"""A text watermark."""

from PIL import Image, ImageDraw, ImageFont


def stamp_text(
    original: Image.Image,
    text: str,
    size: int,
    position: tuple[float, float],
    anchor: str = "mm",
    opacity: float = 0.85,
) -> tuple[Image.Image, Image.Image]:
    """The image with white text on it, and the mask of the text's strokes. `anchor` is Pillow's."""
    mask = Image.new("L", original.size)
    ImageDraw.Draw(mask).text(position, text, 255, ImageFont.load_default(size), anchor, stroke_width=size // 40)
    image = original.convert("RGB")
    image.paste("white", mask=mask.point(lambda value: round(value * opacity)))
    return image, mask

"""Small PDFs for the tests, written directly so that they are quick and the same everywhere."""

import io

from PIL import Image

A4 = (595, 842)
MARK = (255, 0, 0)


def page(text="", *, marks=(), size=A4, rotate=0, sideways=False, more=""):
    """One page for `pdf`: lines of text, and red boxes in points from the top left.

    `rotate` is the page's /Rotate, `sideways` prints it all turned to the left, and `more` is
    added to its content stream.
    """
    width, height = size
    lines = (line.replace("(", r"\(").replace(")", r"\)") for line in text.splitlines())
    parts = [f"0 1 -1 0 {height} 0 cm"] if sideways else []
    parts.append(f"BT /F 12 Tf 16 TL 60 {height - 50} Td")
    parts += [*(f"({line}) '" for line in lines), "ET", more, "1 0 0 rg"]
    parts += [f"{x} {height - y2} {x2 - x} {y2 - y} re f" for x, y, x2, y2 in marks]
    box = f"0 0 {height} {width}" if sideways else f"0 0 {width} {height}"
    return f"/MediaBox [{box}] /Rotate {rotate}", "\n".join(parts)


def pdf(*pages, catalog="", trailer=""):
    """A PDF with a text layer. Each page is its text, or what `page` gives."""
    kids = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R {catalog} >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    for one in pages:
        entries, content = page(one) if isinstance(one, str) else one
        links = f"/Parent 2 0 R /Resources << /Font << /F 3 0 R >> >> /Contents {len(objects) + 2}"
        objects.append(f"<< /Type /Page {entries} {links} 0 R >>")
        objects.append(f"<< /Length {len(content)} >>\nstream\n{content}\nendstream")
    out, table = io.StringIO(), [f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"]
    out.write("%PDF-1.4\n")
    for number, body in enumerate(objects, 1):
        table.append(f"{out.tell():010} 00000 n \n")
        out.write(f"{number} 0 obj\n{body}\nendobj\n")
    end = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {trailer} >>\n"
    out.write(f"{''.join(table)}{end}startxref\n{out.tell()}\n%%EOF\n")
    return out.getvalue().encode("cp1252")


def scan(count, marked=(), format="PDF", size=(300, 420)):
    """A PDF or TIFF of pictures, with a red box on the `marked` pages."""
    sheets, out = [Image.new("RGB", size, "white") for _ in range(count)], io.BytesIO()
    for number in marked:
        sheets[number - 1].paste(MARK, (100, 100, 200, 200))
    sheets[0].save(out, format, save_all=True, append_images=sheets[1:])
    return out.getvalue()
